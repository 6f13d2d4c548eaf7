//! Our tables in one namespace.

use std::io;
use std::os::fd::OwnedFd;

use rustix::event::epoll;

use super::changes::Changes;
use super::encode::{
    Message, NFT_MSG_GETCHAIN, NFTA_CHAIN_HOOK, NFTA_CHAIN_NAME, NFTA_CHAIN_POLICY,
    NFTA_HOOK_HOOKNUM, NFTA_TABLE, transaction,
};
use super::{Chain, Stage, Table};
use crate::linux::netlink::{Attrs, Fields, Socket};

pub(in crate::linux) struct Firewall {
    /// Kept open, because closing it waits for RCU.
    pub(in crate::linux) socket: Socket,
    /// Empty when the kernel's content is unknown.
    installed: Vec<Table>,
}

impl Firewall {
    pub(in crate::linux) fn open() -> io::Result<Self> {
        Ok(Self { socket: Socket::netfilter(&[])?, installed: Vec::new() })
    }

    /// Makes the next install replace the tables whole.
    pub(in crate::linux) fn distrust(&mut self) {
        self.installed.clear();
    }

    /// Installs the tables in one transaction. Every call must name the same tables in the same order.
    pub(in crate::linux) fn install(&mut self, tables: &[Table]) -> io::Result<()> {
        let known = !self.installed.is_empty();
        let mut changes = Changes::default();
        for (index, table) in tables.iter().enumerate() {
            match self.installed.get(index) {
                Some(old) => changes.update(old, table),
                None => changes.replace(table),
            }
        }
        self.distrust();
        match self.commit(&changes.into_messages()) {
            Ok(()) => self.installed = tables.to_vec(),
            // Somebody else may have edited the tables.
            Err(error) if known && error.kind() != io::ErrorKind::FileTooLarge => {
                self.install(tables)?
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Like [`Self::install`], for tables that drop everything while their hooks have no rules.
    ///
    /// A change that is too large for one transaction is made in several, with traffic stopped.
    pub(in crate::linux) fn install_or_rebuild(&mut self, tables: &[Table]) -> io::Result<()> {
        match self.install(tables) {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {}
            done => return done,
        }
        let shut: Vec<_> = tables.iter().map(hooks_alone).collect();
        self.install(&shut)?;
        self.distrust();
        let mut changes = Changes::default();
        shut.iter().zip(tables).for_each(|(old, new)| changes.update(old, new));
        let room = self.socket.make_room(0)? / 2;
        let (mut start, mut size) = (0, 0);
        for (index, message) in changes.messages.iter().enumerate() {
            if size + message.len() > room {
                self.commit(&changes.messages[start..index])?;
                (start, size) = (index, 0);
            }
            size += message.len();
        }
        self.commit(&changes.messages[start..])?;
        self.commit(&changes.hooked_rules)?;
        self.installed = tables.to_vec();
        Ok(())
    }

    /// Puts back what was last installed, if the watch has seen somebody else change it.
    pub(in crate::linux) fn repair(&mut self, watch: &Watch) -> io::Result<()> {
        if watch.disturbed(self, &self.installed)? {
            tracing::warn!("another program changed a VPC's nftables tables; restoring them");
            let tables = std::mem::take(&mut self.installed);
            self.install_or_rebuild(&tables)?;
        }
        Ok(())
    }

    pub(in crate::linux) fn remove(&mut self, table: &Table) -> io::Result<()> {
        self.distrust();
        self.commit(&table.delete())
    }

    fn commit(&self, messages: &[Message]) -> io::Result<()> {
        if messages.is_empty() {
            return Ok(());
        }
        let bytes = transaction(messages);
        if self.socket.make_room(bytes.len())? < bytes.len() {
            let cure =
                format!("the change takes {} bytes; raise net.core.wmem_max to that", bytes.len());
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cure));
        }
        self.socket.send(&bytes).map(drop)
    }
}

fn hooks_alone(table: &Table) -> Table {
    let hooked = table.chains.iter().filter(|(_, chain)| chain.hook.is_some());
    let chains =
        hooked.map(|(name, chain)| (name.clone(), Chain { hook: chain.hook, rules: Vec::new() }));
    Table { chains: chains.collect(), ..Table::new(table.family, &table.name) }
}

/// A chain of anybody's table.
pub(in crate::linux) struct ListedChain {
    pub(in crate::linux) table: String,
    pub(in crate::linux) name: String,
    /// It drops every routed packet that it does not accept.
    pub(in crate::linux) blocks_forwarding: bool,
}

/// The chains of one family, or with 0 of all.
pub(in crate::linux) fn chains(socket: &Socket, family: u8) -> io::Result<Vec<ListedChain>> {
    let parse = |body: &[u8]| {
        let fields = Fields::parse(body, 4)?;
        let stage = fields.nested(NFTA_CHAIN_HOOK).and_then(|hook| hook.array(NFTA_HOOK_HOOKNUM));
        let routed = [libc::NFPROTO_INET, libc::NFPROTO_IPV4].contains(&body[0].into());
        Some(ListedChain {
            table: fields.text(NFTA_TABLE)?,
            name: fields.text(NFTA_CHAIN_NAME)?,
            blocks_forwarding: routed
                && stage == Some((Stage::Forward as u32).to_be_bytes())
                && fields.array(NFTA_CHAIN_POLICY) == Some(libc::NF_DROP.to_be_bytes()),
        })
    };
    let replies = socket.dump(NFT_MSG_GETCHAIN, Attrs::netfilter(family))?;
    Ok(replies.iter().filter_map(|reply| parse(&reply.body)).collect())
}

/// Hears of every change to the namespace's rules.
pub(in crate::linux) struct Watch(Socket);

impl Watch {
    pub(in crate::linux) fn open() -> io::Result<Self> {
        const NFNLGRP_NFTABLES: u32 = 7;
        Socket::netfilter(&[NFNLGRP_NFTABLES]).map(Self)
    }

    /// Makes `bell`, an epoll descriptor, ring whenever there is news.
    pub(in crate::linux) fn ring(&self, bell: &OwnedFd) -> io::Result<()> {
        Ok(epoll::add(bell, &self.0, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?)
    }

    /// Whether anybody but `firewall` has changed one of the tables since the last call.
    pub(in crate::linux) fn disturbed(
        &self,
        firewall: &Firewall,
        tables: &[Table],
    ) -> io::Result<bool> {
        let (news, lost) = self.0.drain()?;
        let own = firewall.socket.port()?;
        let mut named = news
            .iter()
            .filter(|event| event.cause != own)
            .filter_map(|event| Fields::parse(&event.body, 4)?.text(NFTA_TABLE));
        if named.any(|name| tables.iter().any(|table| name == table.name)) {
            return Ok(true);
        }
        // Our own large changes overflow the queue too, so lost news alone must not cause another.
        let present = if lost { chains(&firewall.socket, 0)? } else { return Ok(false) };
        Ok(tables.iter().any(|table| present.iter().all(|chain| chain.table != table.name)))
    }
}
