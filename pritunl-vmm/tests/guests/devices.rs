//! Linux's own drivers against each device.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc;

use pritunl_vmm::{Balloon, Block, Crash, Exit, Net, RateLimit, SharedFolder, Vsock};

use crate::harness::{Guest, is_root, linux};

fn shell(script: &str) -> String {
    let script = format!("PATH=$PATH:/usr/sbin; {script}");
    let output = Command::new("sh").args(["-ec", &script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[test]
fn disks_are_read_written_trimmed_and_slowed() {
    let script = r#"
        cd /sys/block
        echo "seen: $(cat vda/serial) $(cat vda/size) $(cat vda/queue/write_cache) $(cat vdb/ro)"
        for copy in 1 2 3 4; do cat /bin/busybox; done > /tmp/data
        dd if=/tmp/data of=/dev/vda bs=1M seek=5000 conv=fsync
        dd if=/tmp/data of=/dev/vda bs=1M conv=fsync
        blkdiscard -l $((64 << 20)) /dev/vda
        echo 3 > /proc/sys/vm/drop_caches
        dd if=/dev/vda bs=1M skip=5000 count=16 | head -c $(wc -c < /tmp/data) | cmp - /tmp/data
        echo "differs: $?"
        echo "in memory: $(head -c 5 /dev/vdb)"
        dd if=/dev/vdc of=/dev/null bs=4k count=20 iflag=direct
        echo "slowed: $(awk '{ print $1, $4 }' vdc/stat)"
    "#;
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(6 << 30).unwrap();
    let limit = RateLimit::default().operations_per_second(10.try_into().unwrap());
    let builder = linux(script)
        .device(Block::open(&file).unwrap().serial("big"))
        .device(Block::new(b"hello".repeat(1024)).unwrap().read_only())
        .device(Block::new(vec![0; 1 << 20]).unwrap().rate_limit(limit));
    let mut guest = Guest::start(builder);
    assert_eq!(guest.expect("seen:"), "big 12582912 write back 1");
    assert_eq!(guest.expect("differs:"), "0");
    assert_eq!(guest.expect("in memory:"), "hello");
    // Requests that had to wait are all served in the end.
    assert!(guest.expect("slowed:").split(' ').next().unwrap().parse::<u32>().unwrap() >= 20);
    assert_eq!(guest.wait(), Exit::PowerOff);

    let busybox = fs::read("/bin/busybox").unwrap();
    let mut stored = vec![0; busybox.len()];
    file.as_file().read_exact_at(&mut stored, 5000 << 20).unwrap();
    assert!(stored == busybox);
    let allocated = file.as_file().metadata().unwrap().blocks() * 512;
    assert!(allocated < 5 * busybox.len() as u64, "the first copy still takes room");
}

/// In a network namespace of this thread's own.
#[allow(unsafe_code)]
pub(crate) fn tap() -> OwnedFd {
    // SAFETY: only unsharing the descriptor table can be unsound, and that is not asked for.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNET) }.unwrap();
    let tun = File::options().read(true).write(true).open("/dev/net/tun").unwrap();
    let mut request = [0; size_of::<libc::ifreq>()];
    request[..4].copy_from_slice(b"tap0");
    let flags = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR;
    request[libc::IFNAMSIZ..][..4].copy_from_slice(&flags.to_le_bytes());
    // SAFETY: this request reads and writes one `ifreq`, and the buffer has that size.
    assert_eq!(unsafe { libc::ioctl(tun.as_raw_fd(), libc::TUNSETIFF, request.as_mut_ptr()) }, 0);
    shell("ip address add 10.0.0.1/24 dev tap0; ip link set tap0 mtu 1400 up");
    tun.into()
}

#[test]
fn a_tap_carries_large_segments_both_ways_through_a_pause() {
    if !is_root() {
        return;
    }
    let script = r#"
        cd /sys/class/net/eth0
        echo "card: $(cat address mtu | xargs)"
        ip address add 10.0.0.2/24 dev eth0; ip link set eth0 up
        nc 10.0.0.1 7 -e sh -c 'exec cat > /tmp/data'
        nc 10.0.0.1 7 -e cat /tmp/data
        cd statistics
        echo "mean sizes: $(($(cat rx_bytes) / $(cat rx_packets))) $(($(cat tx_bytes) / $(cat tx_packets)))"
        sleep 100000
    "#;
    let card = Net::tap(tap(), [2, 0, 0, 0, 0, 9]).mtu(1400);
    let listener = TcpListener::bind("10.0.0.1:7").unwrap();
    let mut guest = Guest::start(linux(script).device(card));
    assert_eq!(guest.expect("card:"), "02:00:00:00:00:09 1400");

    let data = fs::read("/bin/busybox").unwrap().repeat(2);
    let mut stream = listener.accept().unwrap().0;
    for part in data.chunks(1 << 20) {
        stream.write_all(part).unwrap();
        guest.vm.pause();
        guest.vm.resume();
    }
    drop(stream);
    let mut echoed = Vec::new();
    listener.accept().unwrap().0.read_to_end(&mut echoed).unwrap();
    assert!(echoed == data);
    let sizes = guest.expect("mean sizes:");
    assert!(sizes.split(' ').all(|size| size.parse::<u32>().unwrap() > 1414), "{sizes}");
}

struct FileServer(Child);

impl FileServer {
    fn start(folder: &Path) -> (Self, UnixStream) {
        let places = ["/usr/libexec/virtiofsd", "/usr/lib/qemu/virtiofsd"];
        let program = places.into_iter().find(|it| Path::new(it).exists()).expect("virtiofsd");
        let sockets = tempfile::tempdir().unwrap();
        let listener = UnixListener::bind(sockets.path().join("fs")).unwrap();
        let connection = UnixStream::connect(sockets.path().join("fs")).unwrap();
        let options = format!("source={},sandbox=chroot,log_level=err", folder.display());
        let mut server = Command::new(program);
        server.args(["--fd=0", "-o", &options]).stdin(OwnedFd::from(listener));
        (Self(server.spawn().unwrap()), connection)
    }
}

impl Drop for FileServer {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Echoes what comes on a call from the host down a call to the host.
const RELAY: &str = r#"
from _socket import *
def call(port):
    stream = socket(AF_VSOCK)
    return stream.connect_ex((2, port)) or stream
listener = socket(AF_VSOCK)
listener.bind((VMADDR_CID_ANY, 52))
listener.listen()
print("refused:", call(1), flush=True)
source, target = socket(fileno=listener._accept()[0]), call(53)
while data := source.recv(99999):
    target.sendall(data)
"#;

#[test]
fn folders_are_shared_and_vsock_streams_flow_both_ways() {
    if !is_root() {
        return;
    }
    let script = r#"
        mkdir /usr; ln -s usr/lib /lib; ln -s usr/lib64 /lib64
        mount -t virtiofs -o ro usr /usr; mount -t virtiofs work /mnt
        /usr/bin/python3 -IS /mnt/relay.py
        echo from the guest > /mnt/note; sync; echo written
        sleep 100000
    "#;
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("relay.py"), RELAY).unwrap();
    let (_usr_server, usr) = FileServer::start(Path::new("/usr"));
    let (work_server, work) = FileServer::start(folder.path());
    let socket = folder.path().join("vsock");
    let (caller, calls) = mpsc::channel();
    let vsock = Vsock::new().forward(UnixListener::bind(&socket).unwrap(), 52).wait_for_call(1);
    let vsock = vsock.backend(move |port| {
        let (ours, theirs) = UnixStream::pair().ok().filter(|_| port == 53)?;
        caller.send(theirs).ok().map(|()| ours)
    });
    let builder = linux(script).device(vsock).device(SharedFolder::new("usr", usr));
    let mut guest = Guest::start(builder.device(SharedFolder::new("work", work)));

    let data = fs::read("/bin/busybox").unwrap();
    let mut stream = UnixStream::connect(&socket).unwrap();
    let sent = data.clone();
    std::thread::spawn(move || {
        stream.write_all(&sent).and_then(|()| stream.shutdown(Shutdown::Write))
    });
    assert_eq!(guest.expect("refused:"), libc::ECONNRESET.to_string());
    guest.vm.pause();
    guest.vm.resume();
    let mut echoed = Vec::new();
    calls.recv().unwrap().read_to_end(&mut echoed).unwrap();
    assert!(echoed == data);

    guest.expect("written");
    assert_eq!(fs::read_to_string(folder.path().join("note")).unwrap(), "from the guest\n");
    drop(work_server);
    assert_eq!(guest.wait(), Exit::Crash(Crash::Backend));
}

/// Of the one mapping that has this size.
fn resident_mib(size_mib: u64) -> u64 {
    let maps = io::read_to_string(File::open("/proc/self/smaps").unwrap()).unwrap();
    let field = |name| {
        let values = maps.lines().filter_map(move |line: &str| line.strip_prefix(name));
        values.map(|it| it.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10)
    };
    field("Size:").zip(field("Rss:")).find(|it| it.0 == size_mib).unwrap().1
}

#[test]
fn freed_memory_goes_back_to_the_host_and_the_balloon_takes_more() {
    // Each round of the loop gives the host something to wait for.
    let script = r#"
        dd if=/dev/zero of=/tmp/fill bs=1M count=80; echo filled
        until grep -q 'balloon_inflate 2048' /proc/vmstat; do sleep 0.2; done
        rm /tmp/fill
        while :; do echo round; sleep 0.5; done
    "#;
    let balloon = Balloon::new();
    let control = balloon.control();
    let mut guest = Guest::start(linux(script).memory_mib(222).device(balloon));
    guest.expect("filled");
    let full = resident_mib(222);
    control.request_mib(8);
    guest.expect("round");
    assert_eq!(control.size_mib(), 8);
    let returned = (0..240).any(|_| {
        guest.expect("round");
        resident_mib(222) + 50 < full
    });
    assert!(returned, "{} MiB after {full}", resident_mib(222));
}
