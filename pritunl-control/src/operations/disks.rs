//! Requests about persistent disks.

use pritunl_spec::Kind;

use crate::records::Table;
use crate::{Action, Control, ControlError, Disk, DiskForm, Id, Outcome, World};

impl World {
    /// Fails, and says who has it, unless no deployment holds the disk.
    pub fn check_vacant(&self, disk: &Disk) -> Result<(), ControlError> {
        let Some(holder) = self.holder(disk.id).map(|it| self.label(it)) else { return Ok(()) };
        let message = format!(
            "disk `{}` is held by {holder}; `pods archive {holder} --wait` frees it",
            disk.label()
        );
        Err(ControlError::refused("disk_in_use", message))
    }
}

impl Control {
    /// Sets whether `[POD:]NAME[/N]` may be destroyed. A disk starts out protected unless its
    /// declaration says otherwise.
    pub async fn protect_disk(
        &self,
        organization: &str,
        target: &str,
        protected: bool,
    ) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            let disk = draft.world.select_disk(organization, target)?.clone();
            if disk.protected != protected && !disk.destroying {
                let detail = if protected { "protected" } else { "protection lifted" };
                draft.tell(Action::Update, Kind::Disk, &disk.label(), detail);
                draft.put(Disk { protected, ..disk });
            }
            Ok(())
        })
        .await
    }

    /// Erases `[POD:]NAME[/N]` and its snapshots. Nothing else removes a disk, but deleting an
    /// appliance.
    pub async fn destroy_disk(
        &self,
        organization: &str,
        target: &str,
    ) -> Result<Outcome, ControlError> {
        self.transact(|draft| {
            let disk = draft.world.select_disk(organization, target)?.clone();
            draft.world.check_vacant(&disk)?;
            if disk.protected {
                let message = format!(
                    "disk `{target}` is protected; run `pods disk unprotect {target}` first"
                );
                return Err(ControlError::refused("delete_protected", message));
            }
            draft.tell(Action::Destroy, Kind::Disk, &disk.label(), "");
            if disk.declared {
                draft.outcome.notes.push(format!(
                    "pod `{}` still declares it, so its next apply makes an empty one",
                    disk.pod
                ));
            }
            match disk.node.and_then(|it| draft.world.node(it)) {
                Some(_) => draft.put(Disk { destroying: true, ..disk }),
                None => draft.edit(((Table::Disk, disk.id), None)),
            }
            Ok(())
        })
        .await
    }

    /// Records, before any guest gets it, that a node has made a disk.
    pub async fn disk_made(&self, disk: Id, node: Id, form: DiskForm) -> Result<(), ControlError> {
        let outcome = self.transact(|draft| {
            let disk =
                draft.world.disk(disk).filter(|it| it.node.is_none_or(|it| it == node)).cloned();
            let disk = disk.ok_or_else(|| {
                ControlError::NotFound("the disk is gone, or elsewhere".to_owned())
            })?;
            draft.put(Disk { node: Some(node), form: Some(form), ..disk });
            Ok(())
        });
        outcome.await.map(drop)
    }

    /// Forgets a destroyed disk that its node has erased.
    pub async fn disk_erased(&self, disk: Id) -> Result<(), ControlError> {
        let outcome = self.transact(|draft| {
            if draft.world.disk(disk).is_some_and(|it| it.destroying) {
                draft.edit(((Table::Disk, disk), None));
            }
            Ok(())
        });
        outcome.await.map(drop)
    }
}
