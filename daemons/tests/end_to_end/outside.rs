//! Guests and the world beyond their host, which another namespace plays.

use std::net::{TcpListener, UdpSocket};
use std::process::Command;

use crate::lab::{Lab, Running, echo_service, host};

const HOST: &str = "203.0.113.1";
const OUTSIDE: &str = "203.0.113.2";

/// A namespace on the host's only link, which serves a folder of the lab's over HTTP.
struct Outside(Running);

impl Outside {
    fn new(lab: &Lab) -> Self {
        let serve = "import http.server as h, socketserver as s\n\
            server = s.ThreadingTCPServer(('', 80), h.SimpleHTTPRequestHandler)\n\
            print('ready', flush=True); server.serve_forever()";
        let mut command = Command::new("unshare");
        command.args(["--net", "python3", "-c", serve]).current_dir(lab.path(""));
        let mut outside = Self(Running::start(command.stderr(std::process::Stdio::null())));
        outside.0.read_until("ready");
        let pid = outside.0.pid();
        host(&format!("ip link add wan type veth peer name wan netns {pid}"));
        host(&format!("ip address add {HOST}/24 dev wan; ip link set wan up"));
        outside.sh(&format!("ip address add {OUTSIDE}/24 dev wan; ip link set wan up"));
        outside
    }

    fn sh(&self, script: &str) -> String {
        host(&format!("nsenter --net --target {} bash -ec '{script}'", self.0.pid()))
    }
}

/// Answers every question for an IPv4 address with the outside's, as a stub resolver on the host.
fn serve_names(lab: &Lab) {
    lab.replace_host_file("/etc/resolv.conf", "nameserver 127.0.0.53\n");
    let socket = UdpSocket::bind("127.0.0.53:53").unwrap();
    std::thread::spawn(move || {
        let mut buffer = [0; 512];
        while let Ok((_, asker)) = socket.recv_from(&mut buffer) {
            let name_end = 12 + buffer[12..].iter().position(|byte| *byte == 0).unwrap();
            let mut reply = buffer[..name_end + 5].to_vec();
            let wants_ipv4 = reply[name_end + 1..name_end + 3] == [0, 1];
            reply[2..12].copy_from_slice(&[0x81, 0x80, 0, 1, 0, wants_ipv4.into(), 0, 0, 0, 0]);
            if wants_ipv4 {
                reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 203, 0, 113, 2]);
            }
            socket.send_to(&reply, asker).unwrap();
        }
    });
}

#[test]
fn apt_installs_a_package_by_name_through_nat() {
    let Some(lab) = Lab::as_root() else { return };
    let _outside = Outside::new(&lab);
    serve_names(&lab);
    let control = "Package: greeter\nVersion: 1\nArchitecture: all\nDepends: bash\n\
        Maintainer: Pods\nDescription: greets\n";
    lab.write("greeter/DEBIAN/control", control);
    lab.write("greeter/DEBIAN/postinst", "#!/bin/sh\nuseradd --system greeter\n");
    lab.write("greeter/usr/bin/greet", "#!/bin/sh\necho hello from a package\n");
    host(&format!(
        "cd '{}'; chmod 755 greeter/DEBIAN/postinst greeter/usr/bin/greet; dpkg-deb -b greeter greeter.deb
         {{ cat greeter/DEBIAN/control; echo Filename: ./greeter.deb; echo Size: $(stat -c %s greeter.deb)
            echo SHA256: $(sha256sum < greeter.deb | cut -c-64); }} > Packages",
        lab.path("").display()
    ));

    let install = r#"```shell
set -e
rm -rf /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*
echo "deb [trusted=yes] http://packages.test/ ./" > /etc/apt/sources.list
apt-get update
apt-get install -y greeter
```"#;
    lab.unit("pod/app", "", install);
    lab.pods("up pod --detach").ok();
    assert_eq!(lab.sh("app", "greet; id -un greeter"), "hello from a package\ngreeter");
    assert!(!std::path::Path::new("/usr/bin/greet").exists());
}

#[test]
fn node_ports_keep_the_clients_address_and_the_host_is_out_of_reach() {
    let Some(lab) = Lab::as_root() else { return };
    let outside = Outside::new(&lab);
    let yaml = "nodePorts: [{protocol: tcp, externalPort: 443, internalPort: 7}]\n\
        ---\nname: rules\nkind: firewall\ningress: [{protocol: tcp, port: 7, source: [198.18.0.0/15]}]\n";
    lab.unit("pod/app", yaml, &echo_service(7));
    lab.pods("up pod --detach").fails(&["port 443 is outside", "--node-ports"]);
    lab.pods("up pod --detach --node-ports 80,443,30000-32767").ok();
    assert_eq!(outside.sh(&format!("cat < /dev/tcp/{HOST}/443")), OUTSIDE);

    let host_address = lab.sh("app", "pci get +/unit/app/host_ips");
    let gateway = host(&format!("bash -c 'cat < /dev/tcp/{host_address}/7'"));
    assert_eq!(lab.sh("app", "pci get +/node/self/public_ips"), HOST);

    let service = TcpListener::bind("0.0.0.0:0").unwrap();
    let port = service.local_addr().unwrap().port();
    for address in [HOST, &gateway] {
        assert!(lab.is_dropped("app", (address, port), (HOST, 443)));
    }
}
