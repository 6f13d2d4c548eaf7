//! Finds a node with all that one more deployment needs, or says why none has it.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use pritunl_spec::Diagnostic;

use super::addresses::Allocator;
use super::spread::Spread;
use super::{Blocked, Placement, disks};
use crate::error::counted;
use crate::{Id, Node, PublicAddress, Unit, World};

/// All that a new deployment gets from its node.
pub(super) struct Seat<'w> {
    pub(super) node: &'w Node,
    pub(super) segment: u32,
    pub(super) address: Ipv4Addr,
    pub(super) host_slot: Option<u32>,
    pub(super) public_addresses: Vec<PublicAddress>,
    pub(super) disks: Vec<Id>,
}

/// What a node lacks. The later, the closer it came.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lack {
    Contact,
    Welcome,
    Ability,
    Disk,
    /// One that a deployment of the same unit is about to free.
    DiskForNow,
    Room,
    Memory,
    Address,
}

impl Lack {
    fn as_str(self) -> &'static str {
        match self {
            Self::Contact => "lost",
            Self::Welcome => "drained",
            Self::Ability => "unable to honour the unit",
            Self::Disk | Self::DiskForNow => "without a free disk",
            Self::Room => "full",
            Self::Memory => "out of memory",
            Self::Address => "out of addresses",
        }
    }
}

pub(super) struct Refusal {
    pub(super) lack: Lack,
    pub(super) blocked: Vec<Blocked>,
}

pub(super) struct Seating<'p, 'w> {
    before: &'w World,
    unit: &'p Unit,
    placement: &'p Placement<'w>,
    spread: Spread<'w>,
    /// The refusal of the node that came closest, and what each node lacked.
    closest: Option<Refusal>,
    lacks: BTreeMap<Id, Lack>,
}

impl<'p, 'w> Seating<'p, 'w> {
    pub(super) fn new(before: &'w World, unit: &'p Unit, placement: &'p Placement<'w>) -> Self {
        let spread = Spread::new(before, unit, placement);
        Self { before, unit, placement, spread, closest: None, lacks: BTreeMap::new() }
    }

    /// A node with a free disk that has been used comes first, so that the data is found again.
    pub(super) fn next(
        &mut self,
        now: &World,
        allocator: &mut Allocator,
    ) -> Result<Seat<'w>, Refusal> {
        let (before, placement) = (self.before, self.placement);
        let homes = disks::homes(now, self.unit, placement.commit).into_iter();
        let mut homes = homes.filter_map(|it| before.node(it)).filter(|it| placement.allows(it));
        while let Some(node) = homes.next().or_else(|| self.spread.next()) {
            match self.seat(now, allocator, node) {
                Ok(seat) => return Ok(seat),
                Err(refusal) => self.note(node, refusal),
            }
        }
        for node in placement.nodes(before).filter(|it| !it.is_open()) {
            if let Err(refusal) = self.seat(now, allocator, node) {
                self.note(node, refusal);
            }
        }
        Err(self.explain())
    }

    pub(super) fn taken(&mut self, node: &Node, now: &World) {
        self.spread.choose(node, now);
    }

    fn note(&mut self, node: &Node, refusal: Refusal) {
        self.lacks.insert(node.id, refusal.lack);
        if self.closest.as_ref().is_none_or(|it| it.lack < refusal.lack) {
            self.closest = Some(refusal);
        }
    }

    fn explain(&mut self) -> Refusal {
        let mut refusal = self.closest.take().unwrap_or_else(|| {
            self.refuse(Lack::Room, "node_full", "no node has room".to_owned(), "add a node")
        });
        if self.lacks.len() > 1
            && let Some(first) = refusal.blocked.first_mut()
        {
            let mut counts = BTreeMap::<_, usize>::new();
            self.lacks.values().for_each(|it| *counts.entry(it.as_str()).or_default() += 1);
            let counts =
                Vec::from_iter(counts.iter().map(|(lack, count)| format!("{count} {lack}")));
            first.diagnostic.message += &format!(" (nodes: {})", counts.join(", "));
        }
        refusal
    }

    fn refuse(&self, lack: Lack, code: &str, message: String, help: &str) -> Refusal {
        let diagnostic = Diagnostic::error(code, message).with_help(help);
        Refusal { lack, blocked: vec![Blocked::new(self.unit, "machine.count", diagnostic)] }
    }

    fn seat(
        &self,
        now: &World,
        allocator: &mut Allocator,
        node: &'w Node,
    ) -> Result<Seat<'w>, Refusal> {
        let (unit, placement) = (self.unit, self.placement);
        self.check_open(node)?;
        let blocked = placement.objections(now, unit, node);
        if !blocked.is_empty() {
            return Err(Refusal { lack: Lack::Ability, blocked });
        }
        let disks = disks::claim(now, unit, placement.commit, node, &[]).map_err(|it| Refusal {
            lack: if it.is_passing { Lack::DiskForNow } else { Lack::Disk },
            blocked: vec![it.blocked],
        })?;
        let lacking = |it| Refusal {
            lack: Lack::Address,
            blocked: vec![Blocked::new(unit, "machine.count", it)],
        };
        let (segment, address) = allocator.private(now, unit, placement, node).map_err(lacking)?;
        self.check_room(now, node)?;
        let host_slot = allocator.host_slot(now, unit, placement, node).map_err(lacking)?;
        let public_addresses = allocator.public(now, placement, node).map_err(lacking)?;
        Ok(Seat { node, segment, address, host_slot, public_addresses, disks })
    }

    fn check_open(&self, node: &Node) -> Result<(), Refusal> {
        let name = &node.offer.name;
        let (lack, help) = match node {
            Node { lost: true, .. } => {
                (Lack::Contact, "start its daemon, or add a node".to_owned())
            }
            Node { drained: true, .. } => {
                (Lack::Welcome, format!("run `pods node resume {name}`, or add a node"))
            }
            _ => return Ok(()),
        };
        Err(self.refuse(
            lack,
            "node_unavailable",
            format!("node `{name}` is {}", lack.as_str()),
            &help,
        ))
    }

    fn check_room(&self, now: &World, node: &Node) -> Result<(), Refusal> {
        let (offer, usage, unit) = (&node.offer, now.usage(node.id), self.unit);
        let vpc = self.placement.vpc;
        if !now.indexes.loads.has_vpc(node.id, vpc)
            && now.vpcs_on(node.id, Some(vpc)).len() > offer.vpc_capacity
        {
            let message =
                format!("no node has room for another VPC, at {} a node", offer.vpc_capacity);
            return Err(self.refuse(
                Lack::Room,
                "node_full",
                message,
                "use a VPC that already has deployments",
            ));
        }
        if usage.deployments >= offer.capacity {
            let message = format!(
                "no node has room, at {} a node, for {} of `{}`",
                counted(offer.capacity, "deployment"),
                counted(unit.count, "deployment"),
                unit.name
            );
            return Err(self.refuse(Lack::Room, "node_full", message, "lower the count"));
        }
        let free = offer.memory_limit.map_or(u64::MAX, |it| it.saturating_sub(usage.memory));
        if free < self.placement.memory.into() {
            let message = format!(
                "no node has {} MiB for another deployment of `{}`: `{}` has {free} left",
                self.placement.memory, unit.name, offer.name
            );
            let help = "lower the count or the memory, or add a node";
            return Err(self.refuse(Lack::Memory, "node_full", message, help));
        }
        Ok(())
    }
}
