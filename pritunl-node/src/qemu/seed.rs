//! The NoCloud seed that sets up a disk image. JSON is YAML, so a user's text stays text.

use pritunl_agent::Interface;
use pritunl_spec::CloudType;
use serde_json::{Value, json};

use crate::Machine;

pub(super) const LABEL: &str = "CIDATA";
pub(super) const AGENT: &str = "pci";

/// It runs at each boot, so a guest always has its own daemon's agent.
const INSTALL: &str = "mkdir -p /run/pods-seed && mount -r -L CIDATA /run/pods-seed && \
    install /run/pods-seed/pci /usr/bin/pci && umount /run/pods-seed && pci install";

pub(super) fn mac_text(mac: [u8; 6]) -> String {
    mac.map(|it| format!("{it:02x}")).join(":")
}

pub(super) fn files(machine: &Machine, (mac, mtu): ([u8; 6], u32)) -> Vec<(&'static str, Vec<u8>)> {
    let Some(seed) = &machine.seed else { return Vec::new() };
    let name = seed.boot.valid_hostname();
    let settings = match seed.has_agent {
        true => json!({"hostname": name, "bootcmd": [INSTALL]}),
        false => {
            json!({"hostname": name, "disable_root": false, "ssh_authorized_keys": seed.ssh_keys})
        }
    };
    let identity = json!({"instance-id": machine.id.to_string(), "local-hostname": name});
    let mut files = vec![
        ("meta-data", identity.to_string()),
        ("user-data", format!("#cloud-config\n{settings}\n")),
    ];
    files.extend(seed.boot.network.as_ref().map(|it| {
        let config = match machine.full.and_then(|it| it.cloud_type) {
            Some(CloudType::LinuxLegacy) => first_version(it, &mac_text(mac), mtu),
            Some(CloudType::Bsd) => second_version(it, "vtnet0", &mac_text(mac), mtu),
            _ => second_version(it, "eth0", &mac_text(mac), mtu),
        };
        ("network-config", config.to_string())
    }));
    files.into_iter().map(|(name, text)| (name, text.into())).collect()
}

fn first_version(link: &Interface, mac: &str, mtu: u32) -> Value {
    let subnets = json!([
        {
            "type": "static", "address": link.address.addr(), "netmask": link.address.netmask(),
            "gateway": link.gateway, "dns_nameservers": link.name_servers,
        },
        {"type": "static6", "address": link.address6, "gateway": link.gateway6},
    ]);
    let device = json!({"type": "physical", "name": "eth0", "mac_address": mac, "mtu": mtu, "subnets": subnets});
    json!({"version": 1, "config": [device]})
}

/// FreeBSD's nuageinit knows this version only, and its gateways but not its routes.
fn second_version(link: &Interface, name: &str, mac: &str, mtu: u32) -> Value {
    let device = json!({
        "match": {"macaddress": mac}, "set-name": name, "mtu": mtu,
        "addresses": [link.address, link.address6],
        "gateway4": link.gateway, "gateway6": link.gateway6,
        "nameservers": {"addresses": link.name_servers},
    });
    json!({"version": 2, "ethernets": {name: device}})
}
