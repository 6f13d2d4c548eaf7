//! What one deployment may read.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use pritunl_resolve::{self as resolve, Surroundings, View};
use pritunl_spec::{AddressKind, Kind, Machine};

use super::World;
use crate::{Deployment, Pod, Vpc};

fn by_family(addresses: &[IpAddr]) -> (Vec<Ipv4Addr>, Vec<Ipv6Addr>) {
    let mut families = (Vec::new(), Vec::new());
    for address in addresses {
        match *address {
            IpAddr::V4(address) => families.0.push(address),
            IpAddr::V6(address) => families.1.push(address),
        }
    }
    families
}

impl World {
    /// All that a deployment may read.
    pub fn view(&self, deployment: &Deployment) -> Option<View> {
        let pod = self.pod_of(deployment.unit)?;
        let machine = &self.commit(deployment.commit)?.spec.machine;
        let vpc = self.vpc(deployment.vpc)?;
        let mut own = Surroundings::default();
        own.instance = self.own_instance(deployment, pod, machine, vpc);
        own.node = self.own_node(deployment)?;
        own.vpc = self.own_vpc(deployment, vpc)?;
        own.subnet.id = deployment.subnet.to_string();
        own.subnet.name = self.resource(deployment.subnet)?.current.name.clone();
        own.subnet.network = self.subnet(deployment.subnet)?;
        own.provisions = self.provisions(deployment).0;
        let mut machine = Cow::Borrowed(machine);
        if let Ok(Some(account)) = self.account(pod, &machine) {
            machine.to_mut().secrets.extend_from_slice(&account.secrets);
        }
        Some(self.resolver(pod).view(&machine, own))
    }

    /// A number that changes whenever the deployment's view may have, other than by a change to its
    /// own record or its protection, and costs far less than the
    /// view. It means something only among the worlds of one [`Control`](crate::Control).
    pub fn view_stamp(&self, deployment: &Deployment) -> Option<u64> {
        let pod = self.pod_of(deployment.unit)?;
        let machine = &self.commit(deployment.commit)?.spec.machine;
        let granted =
            [&machine.pods, &machine.secrets, &machine.certificates].into_iter().flatten();
        let account = self.account(pod, machine).ok().flatten();
        granted
            .chain(account.iter().flat_map(|it| &it.secrets))
            .chain(machine.supplies.sources().map(|it| &it.reference))
            .map(|reference| (reference.kind, &reference.name))
            .chain([(Kind::Pod, &pod.name)])
            .map(|(kind, name)| self.indexes.stamp(&pod.organization, kind, name))
            .max()
    }

    fn own_instance(
        &self,
        deployment: &Deployment,
        pod: &Pod,
        machine: &Machine,
        vpc: Vpc,
    ) -> resolve::Instance {
        let organization = self.indexes.named(None, Kind::Organization, &pod.organization).next();
        let on = |flag: Option<bool>| flag == Some(true);
        let full = deployment.full_machine.unwrap_or_default();
        let mut own = resolve::Instance::default();
        own.id = deployment.id.to_string();
        own.name = machine.name.clone();
        own.organization = organization.unwrap_or_default().to_string();
        own.zone = deployment.zone.to_string();
        own.vpc = deployment.vpc.to_string();
        own.subnet = deployment.subnet.to_string();
        own.node = deployment.node.to_string();
        own.shape = deployment.shape.unwrap_or_default().to_string();
        own.image = deployment.image.to_string();
        own.deployment = deployment.id.to_string();

        own.state = "running".to_owned();
        own.action = if deployment.destroying { "destroy" } else { "start" }.to_owned();
        own.timestamp = deployment.created.strftime("%Y-%m-%d %H:%M:%S%.3f +0000 UTC").to_string();
        own.cloud_type = full.cloud_type.map_or("linux".to_owned(), |it| it.to_string());
        own.system_kind = "linux".to_owned();
        own.memory = deployment.memory;
        own.processors = deployment.processors;
        own.roles = machine.roles.clone();
        own.roles.sort();

        (own.uefi, own.secure_boot, own.tpm, own.vnc) =
            (full.uefi, full.secure_boot, full.tpm, full.vnc);
        own.dhcp_server = on(machine.dhcp_server);
        own.delete_protection = self.is_protected(deployment);
        own.skip_source_dest_check = on(machine.skip_source_dest_check);
        own.gui = on(machine.gui);
        let public = |kinds: &[AddressKind]| {
            let wanted = deployment.public_addresses.iter().filter(|it| kinds.contains(&it.kind));
            by_family(&Vec::from_iter(wanted.map(|it| it.address)))
        };
        (own.public_ips, own.public_ips6) = public(&[AddressKind::Public, AddressKind::Public6]);
        (own.cloud_public_ips, own.cloud_public_ips6) =
            public(&[AddressKind::CloudPublic, AddressKind::CloudPublic6]);
        own.cloud_private_ips = public(&[AddressKind::CloudPrivate]).0;
        own.no_public_address = own.public_ips.is_empty();
        own.no_public_address6 = own.public_ips6.is_empty();

        own.private_ips = vec![deployment.address];
        own.private_ips6 = vec![vpc.address6(deployment.address)];
        own.gateway_ips = vec![vpc.gateway()];
        own.gateway_ips6 = vec![vpc.gateway6()];
        own.host_ips = Vec::from_iter(self.host_address(deployment));
        own.no_host_address = own.host_ips.is_empty();
        if !machine.node_ports.is_empty() {
            own.node_port_ips = own.private_ips.clone();
        }
        own
    }

    fn own_node(&self, deployment: &Deployment) -> Option<resolve::Node> {
        let offer = &self.node(deployment.node)?.offer;
        let mut own = resolve::Node::default();
        own.id = deployment.node.to_string();
        own.name = offer.name.clone();
        (own.public_ips, own.public_ips6) = by_family(&offer.addresses);
        Some(own)
    }

    fn own_vpc(&self, deployment: &Deployment, vpc: Vpc) -> Option<resolve::Vpc> {
        let mut own = resolve::Vpc::default();
        own.id = deployment.vpc.to_string();
        own.name = self.resource(deployment.vpc)?.current.name.clone();
        own.vpc_id = vpc.vni;
        let routes = self.routes(deployment.vpc).iter();
        own.routes = routes.map(|it| format!("{} via {}", it.destination, it.target)).collect();
        own.network = vpc.network;
        own.network6 = vpc.network6;
        own.subnets =
            self.resources_in(deployment.vpc).filter_map(|it| self.subnet(it.id)).collect();
        own.subnets.sort();
        Some(own)
    }
}
