//! What a vCPU says of itself: the host's features, in one socket of single-threaded cores.

use kvm_bindings::{KVM_CPUID_FLAG_SIGNIFCANT_INDEX, kvm_cpuid_entry2 as Leaf};

const FEATURES: u32 = 1;
const INTEL_CACHES: u32 = 4;
const PERFORMANCE_COUNTERS: u32 = 0xa;
const TOPOLOGIES: [u32; 2] = [0xb, 0x1f];
const AMD_FEATURES: u32 = 0x8000_0001;
const SIZES: u32 = 0x8000_0008;
const AMD_CACHES: u32 = 0x8000_001d;
const AMD_TOPOLOGY: u32 = 0x8000_001e;
const AMD_EXTENDED_TOPOLOGY: u32 = 0x8000_0026;

/// The leaf, subleaf and register of each word whose bits are features. KVM's own come last.
const FEATURE_WORDS: [(u32, u32, usize); 13] = [
    (FEATURES, 0, 2),
    (FEATURES, 0, 3),
    (7, 0, 1),
    (7, 0, 2),
    (7, 0, 3),
    (7, 1, 0),
    (7, 1, 3),
    (0xd, 0, 0),
    (0xd, 1, 0),
    (AMD_FEATURES, 0, 2),
    (AMD_FEATURES, 0, 3),
    (SIZES, 0, 1),
    (0x4000_0001, 0, 0),
];

const VMX: u32 = 1 << 5;
const TSC_DEADLINE: u32 = 1 << 24;
const HYPERVISOR: u32 = 1 << 31;
const MULTI_CORE: u32 = 1 << 28;
const SVM: u32 = 1 << 2;
const AMD_COUNTERS: u32 = 1 << 23;

pub(crate) fn host_has_virtualization() -> bool {
    use std::arch::x86_64::__cpuid;
    __cpuid(FEATURES).ecx & VMX != 0 || __cpuid(AMD_FEATURES).ecx & SVM != 0
}

pub(super) fn physical_address_bits(supported: &[Leaf]) -> u32 {
    let sizes = supported.iter().find(|leaf| leaf.function == SIZES);
    sizes.map_or(36, |leaf| leaf.eax & 0xff)
}

/// What the processor `here` lacks of the one that a guest has `seen`, if anything.
pub(super) fn difference(here: &[Leaf], seen: &[Leaf]) -> Option<String> {
    let words = |function, index| {
        [here, seen].map(|leaves| {
            let leaf = leaves.iter().find(|it| (it.function, it.index) == (function, index));
            leaf.map_or([0; 4], |it| [it.eax, it.ebx, it.ecx, it.edx])
        })
    };
    let [maker, old_maker] = words(0, 0).map(|[_, b, c, d]| {
        String::from_utf8_lossy([b, d, c].map(u32::to_le_bytes).as_flattened()).into_owned()
    });
    // A guest's kernel picks its workarounds by the model, whatever the stepping.
    let [model, old_model] = words(FEATURES, 0).map(|it| it[0] >> 4);
    if (&maker, model) != (&old_maker, old_model) {
        return Some(format!(
            "it had {old_maker:?} {old_model:#x}, and this is {maker:?} {model:#x}"
        ));
    }
    if physical_address_bits(here) < physical_address_bits(seen) {
        return Some("it had wider addresses".to_owned());
    }
    FEATURE_WORDS.into_iter().find_map(|(function, index, word)| {
        let [has, had] = words(function, index).map(|it| it[word]);
        let (lost, register) = (had & !has, ["eax", "ebx", "ecx", "edx"][word]);
        (lost != 0).then(|| {
            format!("this one lacks {lost:#x} in {register} of leaf {function:#x}.{index}")
        })
    })
}

/// The leaves of vCPU `id` out of `count`.
pub(super) fn leaves(supported: &[Leaf], id: u32, count: u32) -> Vec<Leaf> {
    let core_bits = count.next_power_of_two().ilog2();
    let last_id = (1 << core_bits) - 1;
    let is_amd = supported
        .iter()
        .any(|leaf| leaf.function == 0 && matches!(&leaf.ebx.to_le_bytes(), b"Auth" | b"Hygo"));

    let mut leaves = Vec::with_capacity(supported.len() + 4);
    for mut leaf in supported.iter().copied() {
        match leaf.function {
            FEATURES => {
                leaf.ebx = id << 24 | count << 16 | leaf.ebx & 0xffff;
                // With the deadline timer, and the TSC's rate from kvmclock, Linux calibrates nothing.
                leaf.ecx = leaf.ecx & !VMX | TSC_DEADLINE | HYPERVISOR;
                leaf.edx = leaf.edx & !MULTI_CORE | if count > 1 { MULTI_CORE } else { 0 };
            }
            INTEL_CACHES if is_cache(&leaf) => {
                leaf.eax = last_id << 26 | share_cache(leaf.eax, last_id);
            }
            AMD_CACHES if is_cache(&leaf) => leaf.eax = share_cache(leaf.eax, count - 1),
            PERFORMANCE_COUNTERS | AMD_EXTENDED_TOPOLOGY => continue,
            AMD_FEATURES => leaf.ecx &= !(SVM | AMD_COUNTERS),
            SIZES if is_amd => leaf.ecx = core_bits << 12 | (count - 1),
            AMD_TOPOLOGY => [leaf.eax, leaf.ebx, leaf.ecx] = [id, id, 0],
            function if TOPOLOGIES.contains(&function) => {
                if leaf.index == 0 {
                    // Threads, cores, the end: each as (id bits, processors, kind).
                    let levels = [(0, 1, 1), (core_bits, count, 2), (0, 0, 0)];
                    leaves.extend((0..).zip(levels).map(|(index, (eax, ebx, kind))| Leaf {
                        index,
                        flags: KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
                        eax,
                        ebx,
                        ecx: kind << 8 | index,
                        edx: id,
                        ..leaf
                    }));
                }
                continue;
            }
            _ => {}
        }
        leaves.push(leaf);
    }
    leaves
}

fn is_cache(leaf: &Leaf) -> bool {
    leaf.eax & 0x1f != 0
}

/// Each core has its own first two levels, and shares the third with `others`.
fn share_cache(eax: u32, others: u32) -> u32 {
    let level = eax >> 5 & 0b111;
    eax & 0x3fff | if level >= 3 { others << 14 } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leaf(function: u32, index: u32, eax: u32) -> Leaf {
        Leaf { function, index, eax, ..Default::default() }
    }

    #[test]
    fn a_guest_may_gain_features_but_neither_lose_them_nor_change_its_model() {
        let processor = |signature, ebx| [leaf(1, 0, signature), Leaf { ebx, ..leaf(7, 0, 0) }];
        let from = |signature, features| {
            difference(&processor(0x651, 0b11), &processor(signature, features))
        };
        assert_eq!([from(0x651, 0b11), from(0x657, 0b01)], [None, None]);
        assert_eq!(from(0x651, 0b110).unwrap(), "this one lacks 0x4 in ebx of leaf 0x7.0");
        assert!(from(0x661, 0b11).unwrap().contains("0x66, and this is"));
    }

    #[test]
    fn an_intel_hosts_topology_is_replaced() {
        let host = [
            Leaf { ebx: 0x7740_0800, ecx: VMX, ..leaf(1, 0, 0) },
            leaf(4, 0, 0xfc00_4121),
            leaf(4, 1, 0xfc1f_c163),
            leaf(4, 2, 0),
            leaf(0x1f, 0, 1),
            leaf(0x1f, 1, 7),
        ];
        let guest = leaves(&host, 4, 6);
        assert_eq!((guest[0].ebx, guest[0].ecx & VMX), (0x0406_0800, 0));
        let caches: Vec<_> = guest[1..4].iter().map(|leaf| leaf.eax).collect();
        assert_eq!(caches, [0x1c00_0121, 0x1c01_c163, 0]);
        let levels: Vec<_> = guest[4..].iter().map(|l| [l.eax, l.ebx, l.ecx, l.edx]).collect();
        assert_eq!(levels, [[0, 1, 0x100, 4], [3, 6, 0x201, 4], [0, 0, 2, 4]]);
    }
}
