//! Guests of a few instructions, which misbehave as Linux would not.

use std::io::{self, Write};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{env, fs};

use pritunl_vmm::{Balloon, Crash, Entropy, Exit, VmError};

use crate::harness::{Guest, bare};
use crate::images::{FLOOD, POWER_OFF, RESET, SPIN, TRIPLE_FAULT, bzimage, elf, pvh};

#[test]
fn every_format_is_entered_and_every_end_told_apart() {
    pritunl_vmm::probe().unwrap();
    for format in [pvh, elf, bzimage] {
        for (code, exit) in [
            (POWER_OFF, Exit::PowerOff),
            (RESET, Exit::Reboot),
            (TRIPLE_FAULT, Exit::Crash(Crash::TripleFault)),
        ] {
            let guest = Guest::start(bare(&format(code)).vcpus(2));
            assert_eq!(guest.wait(), exit);
            // Nothing changes a guest that has ended.
            guest.vm.pause();
            guest.vm.resume();
            guest.vm.request_shutdown();
            assert_eq!(guest.vm.wait(), exit);
        }
    }
}

#[test]
fn running_code_from_nowhere_is_a_crash() {
    // mov eax, 0xe0000000; jmp eax
    let guest = Guest::start(bare(&pvh(&[0xb8, 0, 0, 0, 0xe0, 0xff, 0xe0])));
    assert_eq!(guest.wait(), Exit::Crash(Crash::Kvm));
}

#[test]
fn scribbling_on_ports_and_registers_harms_nothing() {
    #[rustfmt::skip]
    let scribble = [
        0xba, 0x00, 0x10, 0x00, 0x00, // mov edx, 0x1000
        0xb8, 0xfa, 0xff, 0xff, 0xff, // port: mov eax, 0xfffffffa, which asks for no exit
        0xef, 0xed,                   // out dx, eax; in eax, dx
        0x4a, 0x79, 0xf6,             // dec edx; jns port
        0xbf, 0x00, 0x00, 0x00, 0xd0, // mov edi, 0xd0000000
        0xb9, 0x00, 0x10, 0x00, 0x00, // mov ecx, 0x1000
        0x31, 0x0f,                   // register: xor [edi], ecx
        0x83, 0xc7, 0x03,             // add edi, 3
        0xe2, 0xf9,                   // loop register
    ];
    let builder = bare(&pvh(&[&scribble, POWER_OFF].concat()));
    let guest = Guest::start(builder.device(Entropy::new()).device(Balloon::new()));
    assert_eq!(guest.wait(), Exit::PowerOff);
}

#[test]
fn a_guest_that_never_exits_can_be_paused_from_many_threads() {
    let mut guest = Guest::start(bare(&pvh(SPIN)).vcpus(4).device(Entropy::new()));
    guest.expect("");
    let vm = &guest.vm;
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for _ in 0..20 {
                    vm.pause();
                    vm.resume();
                }
            });
        }
    });
    vm.pause();
    assert_eq!(vm.wait_timeout(Duration::ZERO), None);
}

/// Says when it is first written to, then blocks until released.
struct Stalled(Sender<()>, Receiver<()>);

impl Write for Stalled {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        let _ = self.0.send(());
        let _ = self.1.recv();
        Err(io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_flood_into_a_stalled_console_blocks_neither_pause_nor_drop() {
    let (entered, stalled) = mpsc::channel();
    let (release, released) = mpsc::channel();
    let vm = bare(&pvh(FLOOD)).console(Stalled(entered, released)).start().unwrap();
    stalled.recv().unwrap();
    vm.pause();
    vm.resume();
    drop(vm);
    drop(release);
    // This ends when the writer is dropped.
    stalled.iter().for_each(drop);
}

#[test]
fn more_memory_than_the_processor_can_address_is_refused() {
    let error = bare(&pvh(SPIN)).memory_mib(u32::MAX).start().unwrap_err();
    assert!(matches!(error, VmError::Limit { what: "MiB of memory", .. }), "{error}");
}

#[test]
fn dropping_releases_every_thread_descriptor_and_mapping() {
    // Counting needs a process in which no other test runs.
    if env::var_os("PODS_TEST_ALONE").is_none() {
        let name = std::thread::current().name().unwrap().to_owned();
        let mut alone = Command::new(env::current_exe().unwrap());
        alone.args(["--exact", &name]).env("PODS_TEST_ALONE", "1");
        // glibc would otherwise keep the stacks and heaps of ended threads for new ones.
        alone.env("GLIBC_TUNABLES", "glibc.pthread.stack_cache_size=0:glibc.malloc.arena_max=1");
        let output = alone.output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("1 passed"), "{report}");
    }

    let held = || {
        let count = |folder| fs::read_dir(folder).unwrap().count();
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        (count("/proc/self/task"), count("/proc/self/fd"), maps.lines().count())
    };
    let before = held();
    let start = |code| {
        let builder = bare(&pvh(code)).vcpus(3).memory_mib(4096).console(io::sink());
        builder.device(Entropy::new()).device(Balloon::new()).start().unwrap()
    };
    let [running, paused, ended] = [FLOOD, SPIN, POWER_OFF].map(start);
    paused.pause();
    ended.wait();
    assert!(held().0 >= before.0 + 6);
    drop((running, paused, ended));

    // A joined thread stays in /proc for a moment longer.
    let settled = (0..10_000).any(|_| {
        std::thread::yield_now();
        held() == before
    });
    assert!(settled, "{:?} after {before:?}", held());
}
