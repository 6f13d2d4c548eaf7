//! Guests that are saved, and their clones.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::FileExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, SystemTime};

use pritunl_vmm::{
    Balloon, Block, Entropy, Exit, Net, ReadOnlyFolder, SharedFolder, Snapshot, Vm, VmError, Vsock,
};

use crate::devices::tap;
use crate::harness::{Archive, Guest, bare, is_root, kernel, linux};
use crate::images::{POWER_OFF, SPIN, pvh};

fn saved(vm: &Vm) -> File {
    let file = tempfile::tempfile().unwrap();
    vm.save(&file).map(|()| file).unwrap()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T, VmError>, reason: &str) {
    let error = result.unwrap_err().to_string();
    assert!(error.contains(reason), "{error}");
}

#[test]
fn what_cannot_be_saved_or_restored_is_refused_with_the_reason() {
    let disk = |size| Block::new(vec![0; size]).unwrap();
    let mut guest = Guest::start(bare(&pvh(SPIN)).vcpus(2).device(disk(1024)));
    guest.expect("");
    let file = saved(&guest.vm);
    refused(guest.vm.save(&file), "not empty");
    let mut whole = Vec::new();
    (&file).read_to_end(&mut whole).unwrap();
    let open = |change: &dyn Fn(&mut Vec<u8>)| {
        let (mut bytes, mut file) = (whole.clone(), tempfile::tempfile().unwrap());
        change(&mut bytes);
        file.write_all(&bytes).unwrap();
        Snapshot::try_from(file)
    };
    refused(open(&Vec::clear), "not a snapshot");
    refused(open(&|it| it.truncate(20)), "cut short");
    refused(open(&|it| _ = it.pop()), "cut short");
    refused(open(&|it| it[8] = 2), "is in format 2, and this version reads format 1");
    refused(open(&|it| it[3 << 20] ^= 1), "its memory fails its checksum");
    refused(open(&|it| *it.last_mut().unwrap() ^= 1), "its state fails its checksum");
    let from_elsewhere = open(&|bytes| {
        let maker = std::arch::x86_64::__cpuid(0).ebx.to_le_bytes();
        let state = &mut bytes[4 << 20..];
        let place = state.windows(4).position(|it| it == maker).unwrap();
        state[place..][..4].copy_from_slice(b"Else");
        let checksum = crc32fast::hash(state);
        bytes[12..16].copy_from_slice(&checksum.to_le_bytes());
    });
    refused(Vm::restore(&from_elsewhere.unwrap()).start(), "different processor (it had \"Else");

    let snapshot = open(&|_| {}).unwrap();
    let clone = || Vm::restore(&snapshot).console(std::io::sink());
    refused(clone().start(), "had a console and 1 devices");
    refused(clone().device(Entropy::new()).start(), "device at place 1");
    refused(clone().device(disk(512)).start(), "device at place 1");
    let running = clone().device(disk(1024)).start().unwrap();
    Snapshot::try_from(saved(&running)).unwrap();

    let ended = Guest::start(bare(&pvh(POWER_OFF)));
    ended.wait();
    refused(ended.vm.save(&tempfile::tempfile().unwrap()), "has ended");
    let (server, _unanswered) = UnixStream::pair().unwrap();
    let sharing = Guest::start(bare(&pvh(SPIN)).device(SharedFolder::new("tag", server)));
    refused(sharing.vm.save(&tempfile::tempfile().unwrap()), "shared folder");
}

/// The guest's clocks stop for so long between its saving and its restoring.
const ABSENCE: Duration = Duration::from_secs(3);

/// Answers each line on vsock port 52 with what the shell makes of it.
const SHELL: &str = r#"
import _socket, os, posix
listener = _socket.socket(_socket.AF_VSOCK)
listener.bind((_socket.VMADDR_CID_ANY, 52))
listener.listen()
print("listening", flush=True)
while True:
    call = listener._accept()[0]
    os.dup2(call, 0), os.dup2(call, 1), os.close(call)
    posix.system("sh; echo hung up > /dev/console")
"#;

struct Shell(BufReader<UnixStream>);

impl Shell {
    fn ask(&mut self, command: &str) -> String {
        writeln!(self.0.get_mut(), "echo $({command})").unwrap();
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim().to_owned()
    }
}

#[test]
fn clones_have_the_time_new_streams_and_their_own_randomness_memory_and_card() {
    let script = r#"
        mkdir /usr; ln -s usr/lib /lib; ln -s usr/lib64 /lib64
        mount -t virtiofs usr /usr; mount -t virtiofs own /mnt
        /usr/bin/python3 -IS /mnt/shell.py
    "#;
    let folder = tempfile::tempdir().unwrap();
    let sockets = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("shell.py"), SHELL).unwrap();
    fs::write(folder.path().join("unread"), "never cached").unwrap();
    let socket = |number: u8| sockets.path().join(number.to_string());
    let devices = |number: u8| -> [pritunl_vmm::Device; 5] {
        let wire = std::os::unix::net::UnixDatagram::pair().unwrap().0;
        [
            Vsock::new().forward(UnixListener::bind(socket(number)).unwrap(), 52).into(),
            ReadOnlyFolder::open("usr", "/usr").unwrap().into(),
            ReadOnlyFolder::open("own", folder.path()).unwrap().into(),
            Net::new(wire, [2, 0, 0, 0, 0, number]).into(),
            Balloon::new().into(),
        ]
    };
    let shell = |number| Shell(BufReader::new(UnixStream::connect(socket(number)).unwrap()));
    let restore = |snapshot, number| {
        devices(number).into_iter().fold(Vm::restore(snapshot), |it, device| it.device(device))
    };

    let builder =
        devices(0).into_iter().fold(linux(script).vcpus(2), |it, device| it.device(device));
    let mut original = Guest::start(builder);
    original.expect("listening");
    let mut open_stream = shell(0);
    assert_eq!(open_stream.ask("echo shared > /tmp/note; stat -c %s /mnt/unread"), "12");
    let snapshot = Snapshot::try_from(saved(&original.vm)).unwrap();
    assert_eq!(open_stream.ask("cat /tmp/note"), "shared");
    assert_eq!(original.vm.wait_timeout(ABSENCE), None);
    drop(original);

    let mut clones =
        [1, 2].map(|number| (Guest::restore(restore(&snapshot, number)), shell(number), number));
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let random = clones.each_mut().map(|(guest, shell, number)| {
        guest.expect("hung up");
        assert_eq!(
            shell.ask("cat /tmp/note /mnt/unread; echo mine > /tmp/note"),
            "shared never cached"
        );
        for source in ["date +%s", "taskset 2 date +%s"] {
            let (before, told, after) = (now(), shell.ask(source).parse().unwrap(), now());
            assert!((before - 1..=after + 1).contains(&told), "{before} {told} {after}");
        }
        let rebind =
            "cd /sys/bus/virtio/drivers/virtio_net; echo virtio3 > unbind; echo virtio3 > bind";
        let address = shell.ask(&format!("{rebind}; cat /sys/class/net/eth0/address"));
        assert_eq!(address, format!("02:00:00:00:00:0{number}"));
        assert_eq!(shell.ask("dmesg | grep -c 'reseeded due to virtual machine fork'"), "1");
        assert_eq!(shell.ask("sleep 0.1; dmesg | grep -cE 'stall|lockup|nobody cared'"), "0");
        shell.ask("cat /proc/sys/kernel/random/uuid")
    });
    assert_ne!(random[0], random[1]);
    clones[0].1.ask("poweroff -f > /dev/null &");
    assert_eq!(clones[0].0.wait(), Exit::PowerOff);

    fs::write(folder.path().join("unread"), "changed").unwrap();
    refused(restore(&snapshot, 3).console(std::io::sink()).start(), "./unread has changed");
}

#[test]
fn disk_and_network_traffic_go_on_through_many_restores() {
    if !is_root() {
        return;
    }
    // Each job has requests in flight nearly all the time.
    let script = r#"
        ip address add 10.0.0.2/24 dev eth0; ip link set eth0 up
        churn() {
            until [ -e /tmp/enough ]; do
                dd if=/dev/urandom of=/tmp/$1 bs=64k count=4 2> /dev/null
                dd if=/tmp/$1 of=/dev/vda bs=16k seek=$1 oflag=direct conv=fsync 2> /dev/null || echo BAD
                dd if=/dev/vda bs=16k skip=$1 count=16 iflag=direct 2> /dev/null | cmp - /tmp/$1 || echo BAD
                echo ok
            done >> /tmp/rounds
        }
        churn 0 & churn 16 &
        nc 10.0.0.1 7 -e cat
        touch /tmp/enough; wait
        echo "rounds: $(sort -u /tmp/rounds | xargs)"
    "#;
    let (tap, file) = (tap(), tempfile::tempfile().unwrap());
    file.set_len(1 << 20).unwrap();
    // The limit keeps requests waiting in the queue.
    let limit = pritunl_vmm::RateLimit::default().operations_per_second(50.try_into().unwrap());
    let disk = || Block::new(file.try_clone().unwrap()).unwrap().rate_limit(limit);
    let card = || Net::tap(tap.try_clone().unwrap(), [2, 0, 0, 0, 0, 9]).mtu(1400);
    let listener = TcpListener::bind("10.0.0.1:7").unwrap();
    let mut guest = Guest::start(linux(script).device(disk()).device(card()));

    let data = fs::read("/bin/busybox").unwrap().repeat(3);
    let mut stream = listener.accept().unwrap().0;
    let (mut sending, sent) = (stream.try_clone().unwrap(), data.clone());
    std::thread::spawn(move || sending.write_all(&sent));
    for expected in data.chunks(data.len().div_ceil(6)) {
        guest.vm.pause();
        let snapshot = Snapshot::trusting(saved(&guest.vm)).unwrap();
        drop(guest);
        guest = Guest::restore(Vm::restore(&snapshot).device(disk()).device(card()));
        let mut echoed = vec![0; expected.len()];
        stream.read_exact(&mut echoed).unwrap();
        assert!(echoed == expected);
    }
    drop(stream);
    assert_eq!(guest.expect("rounds:"), "ok");
    assert_eq!(guest.wait(), Exit::PowerOff);
    let mut written = [0; 64];
    file.read_exact_at(&mut written, 16 << 14).unwrap();
    assert_ne!(written, [0; 64]);
}

#[test]
fn the_cloud_kernel_is_restored_with_memory_above_4_gib() {
    let script = r#"
        cat /bin/busybox > /tmp/high; echo waiting
        until [ "$(head -c 5 /dev/vda)" = clone ]; do sleep 0.1; echo 1 > /proc/sys/vm/drop_caches; done
        cmp /tmp/high /bin/busybox; echo "differs: $?"
    "#;
    let archive = Archive::new(script).module("virtio_mmio").module("virtio_blk");
    let builder = Vm::builder(kernel("PODS_TEST_CLOUD_KERNEL")).initramfs(archive.into_file());
    let disk = |text: &[u8]| Block::new(text.repeat(1024)).unwrap();
    let mut original = Guest::start(builder.memory_mib(3328).device(disk(b"first")));
    original.expect("waiting");
    let snapshot = Snapshot::trusting(saved(&original.vm)).unwrap();
    let mut clone = Guest::restore(Vm::restore(&snapshot).device(disk(b"clone")));
    assert_eq!(clone.expect("differs:"), "0");
    assert_eq!(clone.wait(), Exit::PowerOff);
}
