//! What a node counts on from a [`Runtime`], as checks that a backend's own tests can call.
//!
//! Each panics at the first promise that is broken. None has a time limit, so bound it.
//!
//! ```
//! use pritunl_net::MemoryNetwork;
//! use pritunl_node::{MemoryRuntime, conformance};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() {
//! conformance::lifecycle(&MemoryRuntime::default(), &MemoryNetwork::default()).await;
//! # }
//! ```

use pritunl_agent::{Agent, Assignment, Boot, Event, Events, Status};
use pritunl_control::Id;
use pritunl_net::{Endpoint, Network, Topology, Vpc};
use pritunl_spec::{Block, Language, Phase};

use crate::{Guest, Machine, Runtime};

/// A machine starts, is listed, is adopted, stops when told to, is killed and is erased.
pub async fn lifecycle(runtime: &dyn Runtime, network: &dyn Network) {
    let machine = prepare(runtime, network).await;
    let first = runtime.start(&machine, network).await.expect("a machine starts");
    assert_eq!(runtime.machines().await.expect("it lists"), [machine.id]);
    let mut session = Session::open(&*first, 1, Vec::new()).await;
    assert!(session.settled(1).await.is_healthy(), "a guest with no blocks is healthy");
    drop((session, first));

    let adopted = runtime.adopt(machine.id).await.expect("it adopts");
    let adopted = adopted.expect("dropping a guest leaves it running");
    let mut session = Session::open(&*adopted, 2, Vec::new()).await;
    session.settled(2).await;
    session.stop(adopted).await;
    assert!(runtime.adopt(machine.id).await.expect("it adopts").is_none(), "it has ended");
    assert_eq!(runtime.machines().await.expect("it lists"), [machine.id], "its root stays");

    runtime.start(&machine, network).await.expect("it starts again").finish().await;
    assert!(runtime.adopt(machine.id).await.expect("it adopts").is_none(), "`finish` kills");
    for _ in 0..2 {
        runtime.erase(machine.id).await.expect("erasing can be repeated");
    }
    assert_eq!(runtime.machines().await.expect("it lists"), []);
}

/// Blocks run in order and hand on their variables, a failure is reported, and an `initial` block
/// runs again only on a new root.
pub async fn blocks(runtime: &dyn Runtime, network: &dyn Network) {
    let machine = prepare(runtime, network).await;
    let shell = |phase, line, code| Block::new(Language::Shell, phase, code).with_line(line);
    let blocks = vec![
        shell(Phase::Initial, 1, "export BOOT=first"),
        shell(Phase::Reboot, 2, "test \"$BOOT\" = first && exit 3; exit 4"),
    ];
    for (reason, erase) in
        [("exit status 3", false), ("exit status 4", true), ("exit status 3", true)]
    {
        let guest = runtime.start(&machine, network).await.expect("a machine starts");
        let mut session = Session::open(&*guest, 1, blocks.clone()).await;
        let failures = session.settled(1).await.failures;
        let found = Vec::from_iter(failures.iter().map(|it| (it.line, it.reason.as_str())));
        assert_eq!(found, [(2, reason)], "3 is a first boot, and 4 a later one");
        session.stop(guest).await;
        if erase {
            runtime.erase(machine.id).await.expect("it erases");
        }
    }
}

async fn prepare(runtime: &dyn Runtime, network: &dyn Network) -> Machine {
    assert_eq!(runtime.machines().await.expect("it lists"), [], "it must start out empty");
    let machine = Machine::new(Id::default(), 1, 256);
    assert!(runtime.adopt(machine.id).await.expect("it adopts").is_none());
    let topology = || {
        let (mut wanted, address) = (Topology::new(), "10.0.0.2".parse().ok()?);
        let vpc = Vpc::new("10.0.0.0/24".parse().ok()?, "fd00::/64".parse().ok()?);
        wanted.vpcs.insert("vpc".into(), vpc);
        let endpoint = Endpoint::new("vpc", address, "fd00::2".parse().ok()?);
        wanted.endpoints.insert(machine.id.to_string(), endpoint);
        Some(wanted)
    };
    network.apply(&topology().unwrap_or_default()).await.expect("the network is made");
    machine
}

struct Session(Agent, Events);

impl Session {
    async fn open(guest: &dyn Guest, generation: u64, blocks: Vec<Block>) -> Self {
        let channel = guest.connect().await.expect("its agent can be reached");
        let assignment = Assignment::new(generation, "c0ffee", blocks, Default::default());
        let (agent, events) = Agent::attach(channel, Boot::new("conformance"), assignment);
        Self(agent, events)
    }

    async fn settled(&mut self, generation: u64) -> Status {
        loop {
            match self.1.next().await.expect("the guest lasts").expect("it keeps to the protocol") {
                Event::Status(status) if status.settled == generation => return status,
                _ => {}
            }
        }
    }

    async fn stop(mut self, guest: Box<dyn Guest>) {
        self.0.stop();
        while !matches!(self.1.next().await, None | Some(Err(_) | Ok(Event::Exiting(_)))) {}
        drop(self);
        guest.ended().await;
        guest.finish().await;
    }
}
