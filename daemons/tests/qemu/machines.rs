//! What only a full machine has.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use crate::browser::Browser;
use crate::lab::{Lab, Running, family, host, host_state, is_running, needed};

pub(crate) const SECURE_BOOT: &str = "dmesg | sed -n 's/.*secureboot: Secure boot //p'";
/// The register that has the measure of the secure boot policy.
pub(crate) const READ_TPM: &str = "cat /sys/class/tpm/tpm0/pcr-sha256/7";

/// Goes through RFC 6143's handshake, and returns the size of the screen.
fn view(lab: &Lab, target: &str) -> [u16; 2] {
    let mut tunnel = Running::start(&mut lab.command(&format!("vnc {target}")));
    let address = tunnel.read_until("vnc://")[0].replace("vnc://", "");
    let mut server = TcpStream::connect(&address).unwrap();
    let mut exchange = |sent: &[u8], length| {
        let mut reply = vec![0; length];
        server.write_all(sent).and_then(|()| server.read_exact(&mut reply)).map(|()| reply).unwrap()
    };
    assert_eq!(exchange(b"", 12), b"RFB 003.008\n");
    assert_eq!(exchange(b"RFB 003.008\n", 2), [1, 1]);
    assert_eq!(exchange(&[1], 4), [0; 4]);
    assert!(TcpStream::connect(address).is_err());
    let size = exchange(&[1], 4);
    [0, 2].map(|at| u16::from_be_bytes([size[at], size[at + 1]]))
}

/// The size of what noVNC draws in the console.
fn view_in_a_browser(lab: &Lab, name: &str) -> [u16; 2] {
    let browser = Browser::start();
    browser.open(&lab.pods("console").ok());
    browser.see("h1", "Pods");
    browser.go(&format!("deployments/{}", lab.deployment(name).id));
    browser.press("Screen");
    browser.see("[role=status]", "Connected");
    let size = browser
        .value("['width', 'height'].map((it) => document.querySelector('.screen canvas')[it])");
    browser.inspect("screen");
    serde_json::from_value(size).unwrap()
}

#[test]
fn a_unit_that_asks_gets_secure_boot_a_tpm_and_a_screen_all_confined() {
    let Some(lab) = Lab::as_root() else { return };
    let untouched = host_state();
    lab.unit("pod/full", "secureBoot: true\ntpm: true\nvnc: true\ndiskSize: 12\n", "");
    lab.unit("pod/plain", "uefi: false\n", "");
    lab.pods("up pod --detach --runtime sandbox").ok();
    assert_eq!(["full/0", "plain/0"].map(|it| lab.deployment(it).runtime), ["qemu", "sandbox"]);

    assert_eq!(lab.sh("full", SECURE_BOOT), "enabled");
    let measure = lab.sh("full", READ_TPM);
    assert!(measure.len() == 64 && measure != "0".repeat(64), "{measure}");
    assert_eq!(lab.sh("full", "cat /sys/block/vda/size"), (12 << 21).to_string());
    assert!(view(&lab, "full").iter().all(|side| *side >= 400));
    assert_eq!(view_in_a_browser(&lab, "full/0"), view(&lab, "full"));
    lab.pods("vnc plain").fails(&["`vnc: true`"]);

    let is_named = |pid: &u32| {
        let name = fs::read_to_string(format!("/proc/{pid}/comm")).unwrap_or_default();
        name.starts_with("qemu-system") || name.starts_with("swtpm")
    };
    let confined: Vec<_> = family(lab.daemon_pid()).into_iter().filter(is_named).collect();
    assert_eq!(confined.len(), 2);
    for pid in &confined {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let wanted = ["CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"];
        assert!(
            wanted.iter().all(|it| status.contains(it)) && !status.contains("Uid:\t0"),
            "{status}"
        );
        let view = host(&format!(
            "cd /proc/{pid}; ls root; grep ' /usr ro,nosuid' mountinfo > /dev/null; grep -c : net/dev"
        ));
        assert!(
            !["etc", "tmp", "var"].iter().any(|it| view.contains(it)) && view.ends_with("\n1\n"),
            "{view}"
        );
    }
    lab.pods("down").ok();
    assert!(!confined.into_iter().any(is_running));
    assert_eq!(host_state(), untouched);
}

#[test]
fn secure_boot_refuses_an_altered_kernel_that_plain_uefi_runs() {
    let (Some(lab), Some(kernel)) = (Lab::as_root(), needed("PODS_QEMU_KERNEL")) else { return };
    let (system, name) = kernel.rsplit_once("/boot/").unwrap();
    let mut bytes = fs::read(&kernel).unwrap();
    // A letter of the version that its header shows, which nothing runs.
    let version = 0x200 + usize::from(u16::from_le_bytes([bytes[0x20e], bytes[0x20f]]));
    bytes[version] ^= 1;
    let altered = lab.write(&format!("system/boot/{name}"), bytes);
    host(&format!("ln -s {system}/lib {system}/usr {}", lab.path("system").display()));

    lab.unit("pod/app", "secureBoot: true\n", "");
    lab.pods(&format!("up pod --detach --qemu-kernel {}", altered.display()))
        .fails(&["secure boot refused"]);
    lab.edit("pod/app.md", "secureBoot", "uefi");
    lab.pods("destroy app --wait").ok();
    lab.pods("apply pod").ok();
    lab.pods("scale app 1 --wait").ok();
    lab.sh("app", "test -d /sys/firmware/efi");
    assert_ne!(lab.sh("app", SECURE_BOOT), "enabled");
}
