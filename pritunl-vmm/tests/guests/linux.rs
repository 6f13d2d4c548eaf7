//! Linux on the monitor. Boots are slow on an emulated host, so each proves several things.

use std::time::Duration;

use pritunl_vmm::{Crash, Entropy, Exit, Vm};

use crate::harness::{Archive, Guest, kernel, linux};

#[test]
fn a_pvh_kernel_sees_its_machine_and_powers_off() {
    // The rig's emulator misreports the size of the extended state, of which `xstate.c` warns.
    let script = r#"
        echo "argument: $greeting / $1"
        cpus=/sys/devices/system/cpu
        echo "online: $(cat $cpus/online)"
        echo "cores:" $(cat $cpus/cpu*/topology/core_id)
        echo "socket: $(cat $cpus/cpu2/topology/core_siblings_list)"
        echo "threads: $(cat $cpus/cpu2/topology/thread_siblings_list)"
        echo "clocks: $(cat /sys/devices/system/clocksource/*/available_clocksource)"
        echo "devices: $(ls /sys/bus/virtio/drivers/virtio_rng | grep -c virtio)"
        echo virtio_rng.19 > /sys/class/misc/hw_random/rng_current
        echo "on a shared line: $(head -c 200 /dev/hwrng | wc -c)"
        echo "complaints: [$(dmesg | grep -E 'ACPI (BIOS )?(Error|Warning)|Firmware Bug|WARNING|unchecked MSR' | grep -v xstate.c)]"
    "#;
    let builder = linux(script).vcpus(3).command_line(r#"greeting="hello there" -- first"#);
    let mut guest =
        Guest::start((0..20).fold(builder, |builder, _| builder.device(Entropy::new())));
    assert_eq!(guest.expect("argument:"), "hello there / first");
    assert_eq!(guest.expect("online:"), "0-2");
    assert_eq!(guest.expect("cores:"), "0 1 2");
    assert_eq!(guest.expect("socket:"), "0-2");
    assert_eq!(guest.expect("threads:"), "2");
    assert!(guest.expect("clocks:").contains("kvm-clock"));
    assert_eq!(guest.expect("devices:"), "20");
    assert_eq!(guest.expect("on a shared line:"), "200");
    assert_eq!(guest.expect("complaints:"), "[]");
    assert_eq!(guest.wait(), Exit::PowerOff);
}

#[test]
fn a_bzimage_writes_above_4_gib_and_reboots() {
    // The Normal zone is the memory above 4 GiB, and the first choice for a file's pages.
    let script = r#"
        free() { awk '/zone/ { zone = $4 } zone == "Normal" && $1 == "nr_free_pages" { print $2 }' /proc/zoneinfo; }
        echo "top: $(grep 'System RAM' /proc/iomem | tail -n 1)"
        before=$(free)
        for copy in 1 2 3 4 5 6 7 8; do cat /bin/busybox; done > /tmp/high
        echo "pages taken: $((before - $(free)))"
        tail -c $(wc -c < /bin/busybox) /tmp/high | cmp - /bin/busybox; echo "differs: $?"
        drain; reboot -f
    "#;
    let builder =
        Vm::builder(kernel("PODS_TEST_BZIMAGE")).initramfs(Archive::new(script).into_file());
    let mut guest = Guest::start(builder.memory_mib(4608));
    assert_eq!(guest.expect("top:"), "100000000-15fffffff : System RAM");
    assert!(guest.expect("pages taken:").parse::<u32>().unwrap() > 1000);
    assert_eq!(guest.expect("differs:"), "0");
    assert_eq!(guest.wait(), Exit::Reboot);
}

#[test]
fn the_cloud_kernel_finds_its_devices_and_its_panic_shows_without_a_driver() {
    let script = r#"
        echo "random: $(head -c 16 /dev/hwrng | wc -c) from $(cat /sys/class/misc/hw_random/rng_current)"
        echo "pvpanic: $(ls /sys/bus/platform/drivers | grep -c pvpanic)"
        drain; exit
    "#;
    let archive = Archive::new(script).module("virtio_mmio").module("virtio-rng");
    let builder = Vm::builder(kernel("PODS_TEST_CLOUD_KERNEL")).initramfs(archive.into_file());
    let mut guest = Guest::start(builder.memory_mib(256).device(Entropy::new()));
    assert_eq!(guest.expect("random:"), "16 from virtio_rng.0");
    assert_eq!(guest.expect("pvpanic:"), "0");
    guest.expect("Kernel panic");
    assert_eq!(guest.wait(), Exit::Crash(Crash::Panic));
}

#[test]
fn one_guest_stays_paused_while_another_boots_and_panics() {
    let script = r#"
        trap 'echo button; drain; poweroff -f' TERM
        echo ready
        while :; do sleep 0.1; done
    "#;
    let mut first = Guest::start(linux(script).device(Entropy::new()));
    first.expect("ready");
    first.vm.pause();
    first.vm.request_shutdown();

    // With `panic=0` there is no reset, so only the pvpanic device can tell.
    let mut second = Guest::start(linux("exit").command_line("panic=0"));
    second.expect("Kernel panic");
    assert_eq!(second.wait(), Exit::Crash(Crash::Panic));
    drop(second);

    assert_eq!(first.vm.wait_timeout(Duration::ZERO), None);
    first.vm.resume();
    first.expect("button");
    assert_eq!(first.wait(), Exit::Shutdown);
}

#[test]
fn thirty_two_processors_come_up() {
    let script = "echo last: $(taskset 80000000 cut -d ' ' -f 39 /proc/self/stat) of $(nproc)";
    let mut guest = Guest::start(linux(script).vcpus(32).memory_mib(256));
    assert_eq!(guest.expect("last:"), "31 of 32");
    assert_eq!(guest.wait(), Exit::PowerOff);
}
