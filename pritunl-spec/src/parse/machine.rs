//! The document that names a unit and describes its machine.

use std::collections::HashSet;

use super::code::Code;
use super::field::{Field, Table};
use super::grammar::{DURATION_HELP, duration};
use super::machine_form::{LASTING, NODE_PORT, known};
use super::tree::Value;
use super::{checks, duty, files, mounts, supplies};
use crate::{Duty, Kind, Machine, NodePort, Reference, UnitKind};

const MAX_COUNT: u32 = 100_000;
const MIN_MEMORY: u32 = 256;
const UPSTREAM_MIN_DISK_SIZE: u32 = 10;

pub(super) fn read(document: &Field, kind: UnitKind) -> Option<(Machine, Option<Duty>)> {
    let table = document.form(&known(kind))?;
    let name = table
        .require("name", Code::UnitNameMissing, "web")
        .and_then(|name| name.name(Code::UnitNameInvalid));
    let image = |field: Field| field.reference(&[Kind::Image, Kind::Build]);
    let image = place(&table, kind, "image", Code::UnitImageMissing, "+/image/host", image);
    let duty = duty::read(&table, kind, false);
    Some((settings(&table, kind, name, image)?, duty))
}

fn is_lasting(kind: UnitKind) -> bool {
    matches!(kind, UnitKind::Instance | UnitKind::Image)
}

/// A key that says where a machine is. A job or a reactor may leave it out, and gets `usual`.
fn place<'a>(
    table: &Table<'a>,
    kind: UnitKind,
    key: &'static str,
    code: Code,
    usual: &str,
    read: impl FnOnce(Field<'a>) -> Option<Reference>,
) -> Option<Reference> {
    match table.get(key) {
        None if !is_lasting(kind) => usual.parse().ok(),
        _ => table.require(key, code, usual).and_then(read),
    }
}

/// All of a machine but its name and its image, which a manifest spells in its own way.
pub(super) fn settings(
    table: &Table,
    kind: UnitKind,
    name: Option<String>,
    image: Option<Reference>,
) -> Option<Machine> {
    let grants = |key, kind| table.list(key, |item| item.reference(&[kind]));
    // Everything is read before the first `?`, so that a missing key hides no other problem.
    let zones = match table.get("zone").filter(|it| matches!(it.node.value, Value::List(_))) {
        Some(list) if !list.is_empty_list() => {
            Some(list.list(|it| it.reference(&[Kind::Zone]))).filter(|it| !it.is_empty())
        }
        _ => {
            let zone = |it: Field| it.reference(&[Kind::Zone]);
            place(table, kind, "zone", Code::UnitZoneMissing, "+/zone/local", zone)
                .map(|it| vec![it])
        }
    };
    let vpc = |it: Field| it.reference(&[Kind::Vpc]);
    let vpc = place(table, kind, "vpc", Code::UnitVpcMissing, "+/vpc/vpc", vpc);
    let subnet = |it: Field| it.reference(&[Kind::Subnet]);
    let subnet = place(table, kind, "subnet", Code::UnitSubnetMissing, "+/subnet/primary", subnet);
    let mut shape = table.reference("shape", Kind::Shape);
    match table.get("node").or(table.get("shape")) {
        Some(_) => {}
        None if is_lasting(kind) => {
            let help = "write one such as `shape: +/shape/small`";
            table.0.complain(Code::UnitNodeMissing, "`node` or `shape` is missing", help);
        }
        None => shape = Some(Reference::new(Kind::Shape, "small")),
    }
    for key in LASTING
        .iter()
        .map(|it| it.name)
        .filter(|_| matches!(kind, UnitKind::Job | UnitKind::Reactor))
    {
        let message = format!("a {kind} cannot have `{key}`, as its guest lasts one run");
        table.get(key).inspect(|it| it.complain(Code::ValueInvalid, message, "remove it"));
    }
    let mut mounts = mounts::read(table);

    Some(Machine {
        kind,
        count: count(table, kind),
        failover: table.get("failover").and_then(|field| field.keyword(Code::UnitFailoverInvalid)),
        plan: table.reference("plan", Kind::Plan),
        node: table.reference("node", Kind::Node),
        shape,
        roles: table.list("roles", |role| role.label()),
        processors: table.get("processors").and_then(|field| size(&field)),
        memory: table.get("memory").and_then(|field| memory(&field)),
        disk_size: table.get("diskSize").and_then(|field| disk_size(&field)),
        uefi: table.boolean("uefi"),
        secure_boot: table.boolean("secureBoot"),
        tpm: table.boolean("tpm"),
        vnc: table.boolean("vnc"),
        gui: table.boolean("gui"),
        dhcp_server: table.boolean("dhcpServer"),
        delete_protection: table.boolean("deleteProtection"),
        skip_source_dest_check: table.boolean("skipSourceDestCheck"),
        host_address: table.boolean("hostAddress"),
        public_address: table.boolean("publicAddress"),
        public_address6: table.boolean("publicAddress6"),
        cloud_type: table
            .get("cloudType")
            .and_then(|field| field.keyword(Code::InvalidUnitCloudType)),
        supplies: supplies::read(table, &mut mounts),
        mounts,
        own_image: None,
        node_ports: node_ports(table),
        certificates: grants("certificates", Kind::Certificate),
        secrets: grants("secrets", Kind::Secret),
        pods: grants("pods", Kind::Pod),
        stop_timeout: table.get("stopTimeout").and_then(|field| {
            field.parse(Code::ValueInvalid, "a duration", DURATION_HELP, duration)
        }),
        files: files::read(table),
        health_checks: checks::read(table),
        addresses: grants("addresses", Kind::Address),
        after: grants("after", Kind::Unit),
        name: name?,
        zones: zones?,
        vpc: vpc?,
        subnet: subnet?,
        image: image?,
    })
}

fn count(table: &Table, kind: UnitKind) -> u32 {
    let Some(field) = table.get("count") else {
        if kind == UnitKind::Instance {
            let message = "this unit has no `count`, so it starts nothing";
            table.0.complain(
                Code::CountMissing,
                message,
                "add `count: 1`, or `count: 0` if that is meant",
            );
        }
        return 0;
    };
    let count = field.number(Code::CountInvalid, 0..=MAX_COUNT).unwrap_or_default();
    if kind == UnitKind::Image && count > 0 {
        field.complain(Code::CountIgnored, "`count` has no effect on an image", "remove it");
        return 0;
    }
    count
}

/// As in Pritunl Cloud, a size of 0 leaves the choice to the shape.
fn size(field: &Field) -> Option<u32> {
    field.number(Code::ValueInvalid, 0..=u32::MAX).filter(|&size| size > 0)
}

fn memory(field: &Field) -> Option<u32> {
    let memory = size(field)?;
    if memory < MIN_MEMORY {
        let message = format!("{memory} MiB of memory is raised to the minimum of {MIN_MEMORY}");
        field.complain(Code::MemoryRaised, message, "`memory` is in MiB: 2 GiB is `2048`");
    }
    Some(memory.max(MIN_MEMORY))
}

fn disk_size(field: &Field) -> Option<u32> {
    let size = size(field)?;
    if size < UPSTREAM_MIN_DISK_SIZE {
        let message =
            format!("Pritunl Cloud refuses a boot disk under {UPSTREAM_MIN_DISK_SIZE} GiB");
        field.complain(
            Code::InitDiskSizeInvalid,
            message,
            "raise it if the unit must run there too",
        );
    }
    Some(size)
}

fn node_ports(machine: &Table) -> Vec<NodePort> {
    let mut taken = HashSet::new();
    machine.list("nodePorts", |item| {
        let table = item.form(NODE_PORT)?;
        let port = |key, code, example| {
            let field = table.require(key, code, example)?;
            Some((u16::try_from(field.number(code, 1..=u16::MAX.into())?).ok()?, field))
        };
        let protocol = table.require("protocol", Code::InvalidProtocol, "tcp");
        let protocol = protocol.and_then(|field| field.keyword(Code::InvalidProtocol));
        let internal = port("internalPort", Code::InvalidInternalPort, "80");
        let (external, field) = port("externalPort", Code::InvalidExternalPort, "30080")?;
        let protocol = protocol?;
        if !taken.insert((protocol, external)) {
            let message = format!("{protocol} port {external} is already a node port of this unit");
            field.complain(
                Code::NodePortExternalDuplicate,
                message,
                "choose another external port",
            );
        }
        Some(NodePort::new(protocol, external, internal?.0))
    })
}
