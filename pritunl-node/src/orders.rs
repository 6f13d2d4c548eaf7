//! What the world wants of one deployment, in the terms of its runtime and its agent.

use pritunl_agent::{Assignment, Boot, Interface};
use pritunl_control::{Awaited, Deployment, World};
use pritunl_net::{Ipv4Net, Ipv6Net};
use pritunl_spec::{Block, CloudType, GuestFile, Language, Phase, Statement};

use crate::{Machine, Seed, topology};

const AUTHORIZED_KEYS: &str = "/root/.ssh/authorized_keys";

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Orders {
    pub(crate) deployment: Deployment,
    pub(crate) machine: Machine,
    pub(crate) boot: Boot,
    /// Its generation is the revision at which these orders last changed.
    pub(crate) assignment: Assignment,
    /// Why the guest must not boot now.
    pub(crate) obstacle: Option<String>,
    /// What must be there before it boots.
    pub(crate) awaited: Option<Awaited>,
    pub(crate) statements: Vec<Statement>,
    pub(crate) is_build: bool,
    /// Its pod is being deleted.
    pub(crate) is_absent: bool,
}

impl Orders {
    pub(crate) fn of(
        world: &World,
        deployment: &Deployment,
        obstacle: Option<String>,
    ) -> Option<Self> {
        let commit = world.commit(deployment.commit)?;
        let (spec, view) = (&commit.spec, world.view(deployment)?);

        let mut assignment =
            Assignment::new(world.revision(), commit.hash.as_str(), spec.blocks.clone(), view);
        assignment.stop_timeout = spec.machine.stop_timeout.unwrap_or(assignment.stop_timeout);
        assignment.retries = deployment.retries;
        assignment.is_run = deployment.run.is_some();
        // In a check or a test, any command that fails must count, and so must the status of the last.
        let is_strict = |it: &&mut Block| deployment.run.is_some() || it.phase == Phase::Test;
        for block in assignment.blocks.iter_mut().filter(is_strict) {
            if block.language == Language::Shell && block.service.is_none() {
                block.code = format!("set -e; {}\nexit\n", block.code);
            }
        }
        assignment.files.clone_from(&spec.files);
        if let keys @ [_, ..] = &world.ssh_keys(deployment)[..] {
            let text = keys.join("\n") + "\n";
            assignment.files.push(GuestFile::new(AUTHORIZED_KEYS, 0o600, text.as_bytes()));
        }
        assignment.checks.clone_from(&spec.machine.health_checks);
        assignment.inputs.extend(spec.journal.iter().flat_map(|it| it.inputs.clone()));

        let mut boot = Boot::new(&spec.machine.name);
        boot.network = Some(interface(world, deployment)?);

        let mut machine = Machine::new(deployment.id, deployment.processors, deployment.memory);
        (machine.disk_size, machine.full) = (deployment.disk_size, deployment.full_machine);
        machine.seed = machine.full.and_then(|it| it.cloud_type).map(|cloud_type| {
            // `dhcpServer` is for systems without cloud-init, which is what starts the agent.
            let is_plain = spec.machine.dhcp_server == Some(true) && !spec.needs_agent();
            let has_agent = cloud_type != CloudType::Bsd && !is_plain;
            Seed {
                boot: boot.clone(),
                ssh_keys: world.ssh_keys(deployment).iter().map(ToString::to_string).collect(),
                has_agent,
            }
        });
        let (awaited, statements) = (
            world.awaited_build(deployment).or_else(|| world.awaited(deployment)),
            world.statements(deployment).to_vec(),
        );
        Some(Self {
            deployment: deployment.clone(),
            machine,
            boot,
            assignment,
            obstacle: obstacle.or_else(|| world.lack(deployment)),
            is_absent: world.pod_of(deployment.unit)?.removed,
            awaited,
            statements,
            is_build: world.is_build(deployment),
        })
    }

    pub(crate) fn generation(&self) -> u64 {
        self.assignment.generation
    }

    /// Takes on `newer` if it differs in more than its generation.
    pub(crate) fn update(&mut self, mut newer: Orders) -> bool {
        let generation = std::mem::replace(&mut newer.assignment.generation, self.generation());
        let changed = *self != newer;
        if changed {
            *self = newer;
            self.assignment.generation = generation;
        }
        changed
    }
}

fn interface(world: &World, deployment: &Deployment) -> Option<Interface> {
    let vpc = world.vpc(deployment.vpc)?;
    let router = topology::router(vpc);
    let address = Ipv4Net::new(deployment.address, vpc.network.prefix_len()).ok()?;
    let address6 =
        Ipv6Net::new(vpc.address6(deployment.address), vpc.network6.prefix_len()).ok()?;
    let mut interface = Interface::new(address, router.gateway(), address6, router.gateway6());
    interface.name_servers = vec![router.gateway().into()];
    Some(interface)
}
