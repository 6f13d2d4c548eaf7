//! What it takes for a deployment of one commit to be as another commit describes it.

use std::fmt;

use pritunl_spec::{Block, Machine, Mount, MountSource, Phase, UnitSpec};

use crate::FullMachine;

/// The parts that differ, by when they can take effect.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Impact {
    pub(crate) live: Vec<&'static str>,
    pub(crate) reboot: Vec<&'static str>,
    /// A migration goes ahead without these.
    pub(crate) replacement: Vec<&'static str>,
    /// These rule a migration out.
    pub(crate) impossible: Vec<&'static str>,
}

/// A block is the same wherever in the file it is.
fn blocks(spec: &UnitSpec, wanted: impl Fn(&Block) -> bool) -> Vec<Block> {
    spec.blocks.iter().filter(|it| wanted(it)).map(|it| it.clone().with_line(0)).collect()
}

fn mounts(machine: &Machine, disks: bool) -> Vec<&Mount> {
    machine.mounts.iter().filter(|it| matches!(it.source, MountSource::Disks(_)) == disks).collect()
}

impl Impact {
    pub(crate) fn between(from: &UnitSpec, to: &UnitSpec) -> Self {
        let (old, new) = (&from.machine, &to.machine);
        let phase = |phase| {
            let wanted = |it: &Block| it.phase == phase && it.service.is_none();
            blocks(from, wanted) != blocks(to, wanted)
        };
        let services = |spec| blocks(spec, |it| it.service.is_some());
        let disks =
            |it| Vec::from_iter(mounts(it, true).into_iter().map(|it| (&it.path, &it.source)));
        let read_only = |it: &Machine| {
            Vec::from_iter(it.mounts.iter().filter(|it| it.read_only).map(|it| it.path.clone()))
        };
        let grants = |it: &Machine| (it.secrets.clone(), it.certificates.clone(), it.pods.clone());
        let size = |it: &Machine| (it.shape.clone(), it.processors, it.memory);
        let [was, is] = [old, new].map(|it| FullMachine::of(it, None));
        let firmware = |it: Option<FullMachine>| it.unwrap_or_default().firmware();
        let is_other_machine = firmware(was) != firmware(is) || (was.is_none() && is.is_some());
        let public =
            |it: &Machine| [it.public_address, it.public_address6].map(|it| it == Some(true));
        let named = |parts: &[(&'static str, bool)]| {
            parts.iter().filter(|it| it.1).map(|it| it.0).collect()
        };
        Self {
            live: named(&[
                ("reload blocks", phase(Phase::Reload)),
                ("stop blocks", phase(Phase::Stop) || old.stop_timeout != new.stop_timeout),
                ("files", from.files != to.files),
                ("the firewall", from.firewall != to.firewall || old.roles != new.roles),
                ("the source check", old.skip_source_dest_check != new.skip_source_dest_check),
                ("the domain", from.domain != to.domain),
                ("node ports", old.node_ports != new.node_ports),
                ("grants", grants(old) != grants(new)),
                ("variables and volumes", old.supplies != new.supplies),
                ("health checks", old.health_checks != new.health_checks),
                ("the journal", from.journal != to.journal),
                ("dhcpServer", old.dhcp_server != new.dhcp_server),
                ("the plan", old.plan != new.plan),
            ]),
            reboot: named(&[
                ("reboot blocks", phase(Phase::Reboot)),
                ("services", services(from) != services(to)),
                ("the size", size(old) != size(new)),
                ("devices", was != is && !is_other_machine),
                ("readOnly", read_only(old) != read_only(new)),
                ("host paths", mounts(old, false) != mounts(new, false)),
            ]),
            replacement: named(&[
                ("initial blocks", phase(Phase::Initial)),
                ("the image", old.image != new.image),
                ("the kind of machine", is_other_machine),
                ("public addresses", public(old) != public(new) || old.addresses != new.addresses),
                ("diskSize", old.disk_size != new.disk_size),
                (
                    "hostAddress",
                    (old.host_address == Some(false)) != (new.host_address == Some(false)),
                ),
            ]),
            impossible: named(&[
                ("the kind", old.kind != new.kind),
                ("the zone", old.zones.iter().any(|it| !new.zones.contains(it))),
                ("the node", new.node.is_some() && old.node != new.node),
                ("the subnet", old.vpc != new.vpc || old.subnet != new.subnet),
                ("disks", disks(old) != disks(new)),
            ]),
        }
    }

    pub(crate) fn needs_replacement(&self) -> bool {
        !self.replacement.is_empty() || !self.impossible.is_empty()
    }
}

impl fmt::Display for Impact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let replacement = [&self.replacement[..], &self.impossible].concat();
        let groups = [
            ("at once", &self.live),
            ("at the next boot", &self.reboot),
            ("only by replacement", &replacement),
        ];
        let groups = groups.iter().filter(|(_, parts)| !parts.is_empty());
        let groups: Vec<_> =
            groups.map(|(when, parts)| format!("{when}: {}", parts.join(", "))).collect();
        f.write_str(&if groups.is_empty() {
            "nothing that runs differs".to_owned()
        } else {
            groups.join("; ")
        })
    }
}
