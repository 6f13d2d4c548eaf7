//! The bodies that the client's methods take apart or put together.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! bodies {
    ($($name:ident { $($field:ident: $kind:ty),* })*) => {$(
        #[derive(Debug, Serialize, Deserialize, JsonSchema)]
        pub(crate) struct $name { $(pub(crate) $field: $kind),* }
    )*};
}

macro_rules! lists {
    ($($name:ident { $field:ident: $item:ty })*) => {$(
        #[derive(Debug, Serialize, Deserialize, JsonSchema)]
        pub(crate) struct $name {
            pub(crate) $field: Vec<$item>,
            /// The `cursor` of the next page, if there is one.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub(crate) next: Option<String>,
        }

        impl From<$name> for crate::Page<$item> {
            fn from(list: $name) -> Self {
                Self { items: list.$field, next: list.next }
            }
        }

        impl From<crate::Page<$item>> for $name {
            fn from(page: crate::Page<$item>) -> Self {
                Self { $field: page.items, next: page.next }
            }
        }
    )*};
}

/// Nothing is left out or misspelt, as that could grant more than was meant.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Grant {
    #[serde(deserialize_with = "Option::deserialize")]
    pub(crate) organization: Option<String>,
    pub(crate) read_only: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Registration {
    #[serde(flatten)]
    pub(crate) upload: crate::PodUpload,
    #[serde(default)]
    pub(crate) variables: pritunl_spec::Values,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Install {
    pub(crate) template: Option<String>,
    pub(crate) settings: crate::Settings,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Patch {
    pub(crate) settings: crate::Settings,
    pub(crate) rollout: crate::RolloutOptions,
}

bodies! {
    Count { count: u32 }
    ByHand { commit: Option<String>, count: u32 }
    Build { commit: Option<String>, tags: Option<Vec<String>> }
    ToCommit { commit: Option<String> }
    Tags { tags: Vec<String> }
    Protection { protected: bool }
    NewToken { token: String }
    Swept { removed: usize }
    Diff { diff: String }
    BlockList { blocks: Vec<crate::BlockResult> }
}

lists! {
    AuditList { entries: crate::AuditEntry }
    DeploymentList { deployments: crate::DeploymentStatus }
    DiskList { disks: crate::DiskStatus }
    EventList { events: crate::Event }
    ImageList { images: crate::Image }
    NodeList { nodes: crate::NodeStatus }
    PodList { pods: crate::PodStatus }
    SnapshotList { snapshots: crate::Snapshot }
    TemplateList { templates: crate::TemplateStatus }
    TokenList { tokens: crate::TokenStatus }
    UnitList { units: crate::UnitStatus }
}
