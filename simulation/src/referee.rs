//! The promises that hold after every step: in each stored world, and in what guests really do.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use pritunl_control::{Control, FixedClock, Id, MemoryStore, World};
use pritunl_node::{Machine, VolumeSource};
use pritunl_spec::{Block, Phase};

use crate::daemon::sealing_key;
use crate::fate::{Fate, lock};
use crate::guest::Boot;
use crate::requests::{ORGANIZATIONS, READS, SECRET};

/// What only one running guest may have.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Property {
    Root(Id),
    Disk(PathBuf),
    Address(Id, Ipv4Addr),
}

#[derive(Default)]
struct Notes {
    holders: BTreeMap<Property, Arc<Boot>>,
    /// Of each deployment that there has ever been.
    past: BTreeMap<Id, Past>,
    finished: BTreeSet<(Id, String)>,
    /// Each job's occurrences, and the blocks that have been started for them.
    occurred: BTreeSet<(Id, Timestamp, String)>,
}

struct Past {
    vpc: Id,
    /// Whose secret some commit that it has had may read.
    may_read: Option<String>,
    occurrence: Option<(Id, Timestamp)>,
}

pub(crate) struct Referee {
    /// It reads the store with no delay, and its clock stands still, so that it never acts.
    control: Control,
    notes: Mutex<Notes>,
}

impl Referee {
    pub(crate) async fn start(store: &Arc<MemoryStore>, fate: &Arc<Fate>) -> Arc<Self> {
        let control = Control::builder(Arc::clone(store) as _, sealing_key());
        let control = control.clock(Arc::new(FixedClock::default())).seed(fate.seed);
        let control = control.open().await.unwrap().dry_run();
        let referee = Arc::new(Self { control: control.clone(), notes: Mutex::default() });
        tokio::spawn(
            async move { panic!("the referee lost the store: {}", control.follow().await) },
        );
        let (own, fate) = (Arc::clone(&referee), Arc::clone(fate));
        tokio::spawn(async move {
            let mut before = own.world();
            loop {
                let after = own.control.world_after(before.revision()).await;
                narrate(&fate, &before, &after);
                own.judge(&before, &after);
                before = after;
            }
        });
        referee
    }

    pub(crate) fn world(&self) -> World {
        self.control.world()
    }

    fn judge(&self, before: &World, world: &World) {
        let (mut addresses, mut disks) = (BTreeSet::new(), BTreeSet::new());
        for it in world.deployments() {
            assert!(addresses.insert((it.vpc, it.address)), "{} is held twice", it.address);
            assert!(it.disks.iter().all(|disk| disks.insert(*disk)), "a disk is held twice");

            let occurrence =
                world.run_in(it.id).and_then(|run| run.occurrence).map(|at| (it.unit, at));
            let mut notes = lock(&self.notes);
            let past =
                notes.past.entry(it.id).or_insert(Past { vpc: it.vpc, may_read: None, occurrence });
            let mut blocks = world.commit(it.commit).into_iter().flat_map(|it| &it.spec.blocks);
            if blocks.any(|block| block.code.contains(READS)) {
                past.may_read = world.pod_of(it.unit).map(|pod| pod.organization.clone());
            }
        }
        // A job that is removed and applied again is a new one, and fires as it is applied.
        let is_removed = |job| world.unit(job).is_none_or(|it| it.removed);
        let mut notes = lock(&self.notes);
        notes.occurred.retain(|it| !is_removed(it.0));
        notes.past.values_mut().for_each(|it| _ = it.occurrence.take_if(|it| is_removed(it.0)));

        // Only an operator's removal of its node ends a protected deployment.
        for old in before.deployments().filter(|it| !it.destroying && world.node(it.node).is_some())
        {
            let is_doomed = world.deployment(old.id).is_none_or(|it| it.destroying);
            let is_protected = before.is_protected(old) && world.is_protected(old);
            assert!(!(is_doomed && is_protected), "{} is protected, and was destroyed", old.id);
        }
        for old in ORGANIZATIONS.iter().flat_map(|it| before.disks_of(it)).filter(|it| it.protected)
        {
            let stays = world.disk(old.id).is_some_and(|it| !it.destroying);
            assert!(stays, "disk {} is protected, and was destroyed", old.id);
        }
    }

    fn claim(&self, boot: &Arc<Boot>, property: Property) {
        let mut notes = lock(&self.notes);
        if let Some(other) = notes.holders.get(&property).filter(|it| it.is_running()) {
            panic!("two running guests have {property:?}: {} and {}", other.id, boot.id);
        }
        notes.holders.insert(property, Arc::clone(boot));
    }

    pub(crate) fn booted(&self, boot: &Arc<Boot>, machine: &Machine) {
        self.claim(boot, Property::Root(machine.id));
        for volume in &machine.volumes {
            let VolumeSource::Folder(path) = &volume.source else { continue };
            self.claim(boot, Property::Disk(path.clone()));
        }
    }

    pub(crate) fn addressed(&self, boot: &Arc<Boot>, settings: &pritunl_agent::Boot) {
        let vpc = lock(&self.notes).past[&boot.id].vpc;
        self.claim(boot, Property::Address(vpc, settings.network.as_ref().unwrap().address.addr()));
    }

    /// The folder of each disk that a guest has had.
    pub(crate) fn disks(&self) -> Vec<PathBuf> {
        let notes = lock(&self.notes);
        let path =
            |it: &Property| if let Property::Disk(path) = it { Some(path.clone()) } else { None };
        notes.holders.keys().filter_map(path).collect()
    }

    pub(crate) fn erased(&self, id: Id) {
        let is_wanted = self.world().deployment(id).is_some_and(|it| !it.destroying);
        assert!(!is_wanted, "the root of {id} was erased, though it is wanted");
    }

    pub(crate) fn sent(&self, id: Id, frame: &[u8]) {
        let (text, notes) = (String::from_utf8_lossy(frame), lock(&self.notes));
        for owner in ORGANIZATIONS.iter().filter(|it| text.contains(&format!("{SECRET}-{it}"))) {
            let may_read = notes.past[&id].may_read.as_deref() == Some(owner);
            assert!(may_read, "{id} was sent a secret of {owner}'s that it may not read");
        }
    }

    pub(crate) fn started(&self, id: Id, block: &Block) {
        let mut notes = lock(&self.notes);
        if let Some((job, at)) = notes.past[&id].occurrence {
            assert!(notes.occurred.insert((job, at, block.code.clone())), "{at} was run twice");
        }
    }

    pub(crate) fn finished(&self, id: Id, block: &Block) {
        let is_new = block.phase != Phase::Initial
            || lock(&self.notes).finished.insert((id, block.code.clone()));
        assert!(is_new, "an initial block of {id} finished twice");
    }
}

fn narrate(fate: &Fate, before: &World, world: &World) {
    for it in world.deployments() {
        let state = |world: &World| {
            let report = world.report(it.id).map(|it| (it.stage, it.condition, it.reboots));
            let orders = world
                .deployment(it.id)
                .map(|it| (it.should_run(), it.destroying, it.reboots, it.commit));
            (orders, report)
        };
        if state(before) != state(world) {
            fate.tell(format_args!("  {} {} is {:?}", world.label(it), it.id, state(world)));
        }
    }
}
