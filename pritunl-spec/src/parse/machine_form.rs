//! The keys of the document that describes a machine.

use super::form::{KIND, Key, Shape, TEXTS, optional, required, words};
use super::{checks, duty, files, mounts, supplies};
use crate::{CloudType, Failover, Kind, Transport, UnitKind};

const NAME: Key = required("name", Shape::Name, "The unit's name, unique in its pod.");
const ZONE: Shape = Shape::Reference(&[Kind::Zone]);
#[rustfmt::skip]
const PODS: Key =
    optional("pods", Shape::List(&Shape::Reference(&[Kind::Pod])), "Other pods whose units it may see.");

#[rustfmt::skip]
const KEYS: &[Key] = &[
    required("zone", Shape::Either(&ZONE, &Shape::List(&ZONE)), "Where it runs. Several zones share its deployments."),
    optional("node", Shape::Reference(&[Kind::Node]), "The one node that it runs on."),
    optional("shape", Shape::Reference(&[Kind::Shape]), "Its size. This, `node` or both must be given."),
    required("vpc", Shape::Reference(&[Kind::Vpc]), "Its private network."),
    required("subnet", Shape::Reference(&[Kind::Subnet]), "Where in the VPC its addresses come from."),
    required("image", Shape::Reference(&[Kind::Image, Kind::Build]), "What its root starts as. `+/image/host` is the node's `/usr`."),
    optional("roles", TEXTS, "Selects role firewalls and SSH authorities."),
    optional("processors", Shape::Number, "How many it may use, if its shape is flexible."),
    optional("memory", Shape::Number, "In MiB, if its shape is flexible."),
    optional("diskSize", Shape::Number, "The size of its root, in GiB."),
    optional("uefi", Shape::Boolean, "Boot through UEFI, as a full machine."),
    optional("secureBoot", Shape::Boolean, "Verify what is booted, as a full machine."),
    optional("cloudType", words::<CloudType>(), "The seed that a disk image's cloud-init expects."),
    optional("tpm", Shape::Boolean, "A software TPM, in a full machine."),
    optional("vnc", Shape::Boolean, "A screen, in a full machine."),
    optional("gui", Shape::Boolean, "A window on the host's desktop, which no runtime offers."),
    optional("dhcpServer", Shape::Boolean, "Offer the guest its address by DHCP."),
    optional("skipSourceDestCheck", Shape::Boolean, "Let the guest route for other addresses."),
    optional("hostAddress", Shape::Boolean, "An address by which its node reaches it."),
    optional("publicAddress", Shape::Boolean, "A public IPv4 address from a block."),
    optional("publicAddress6", Shape::Boolean, "A public IPv6 address from a block."),
    optional("mounts", Shape::List(&Shape::Table(mounts::MOUNT)), "Persistent disks and folders of the node."),
    optional("certificates", Shape::List(&Shape::Reference(&[Kind::Certificate])), "Those that `pci get` may read."),
    optional("secrets", Shape::List(&Shape::Reference(&[Kind::Secret])), "Those that `pci get` may read."),
    PODS,
    optional("stopTimeout", Shape::Duration, "How long processes get after SIGTERM; `10s` by default."),
    optional("files", Shape::List(&Shape::Table(files::SHIPMENT)), "What is copied from the pod's folder into the guest."),
];

/// These make no sense for a guest that lasts one run.
#[rustfmt::skip]
pub(super) const LASTING: &[Key] = &[
    optional("count", Shape::Number, "How many deployments to keep."),
    optional("failover", words::<Failover>(), "Another deployment becomes the primary when that one stops."),
    optional("plan", Shape::Reference(&[Kind::Plan]), "Rules that act on each deployment."),
    optional("deleteProtection", Shape::Boolean, "Refuse to destroy its deployments."),
    optional("nodePorts", Shape::List(&Shape::Table(NODE_PORT)), "Ports of the node that lead to it, past its firewall."),
    optional("healthChecks", Shape::List(&Shape::Table(checks::CHECK)), "What must pass for a deployment to be healthy."),
    optional("after", Shape::List(&Shape::Reference(&[Kind::Unit])), "Units that must be healthy before it boots."),
    optional("addresses", Shape::List(&Shape::Reference(&[Kind::Address])), "Reserved addresses, one for each deployment."),
];

pub(super) const NODE_PORT: &[Key] = &[
    required("protocol", words::<Transport>(), "Its protocol."),
    required("externalPort", Shape::Number, "The node's port; 30000 to 32767 by default."),
    required("internalPort", Shape::Number, "The guest's port."),
];

/// Every key that is read of a unit of this kind, `name` and `kind` first.
pub(super) fn known(kind: UnitKind) -> Vec<Key> {
    match kind {
        UnitKind::Inhibitor => [&[NAME, KIND], duty::keys(kind), &[PODS]].concat(),
        _ => [&[NAME, KIND], duty::keys(kind), KEYS, supplies::KEYS, LASTING].concat(),
    }
}

/// Those that it may have. A job or a reactor need not say where it runs.
pub(super) fn allowed(kind: UnitKind) -> Vec<Key> {
    let mut keys = known(kind);
    if matches!(kind, UnitKind::Job | UnitKind::Reactor) {
        keys.truncate(keys.len() - LASTING.len());
        keys[2..].iter_mut().for_each(|it| it.is_required = false);
    }
    keys
}
