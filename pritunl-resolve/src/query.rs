//! Answers `pci get` from a view.

use pritunl_spec::{AddressKind, Kind, Query};
use serde::Serialize;
use serde_json::{Map, Value as Json, json};

use crate::{Pod, Secret, Unit, Value, View};

/// Why a query has no answer. It reveals nothing about what exists outside the view.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NotFound(String);

impl View {
    /// Answers a query such as `+/unit/web/healthy_private_ips`.
    pub fn get(&self, query: &Query) -> Result<Value, NotFound> {
        let name = query.name.as_str();
        let record = match query.kind {
            Kind::Instance => own(query, &self.own.instance)?,
            Kind::Node => own(query, &self.own.node)?,
            Kind::Vpc => own(query, &self.own.vpc)?,
            Kind::Subnet => own(query, &self.own.subnet)?,
            Kind::Appliance => {
                own(query, &())?;
                let missing = || NotFound(format!("this pod has no variable `{}`", query.key));
                let json = self.own.provisions.variables.get(&query.key).ok_or_else(missing)?;
                return serde_json::from_str(json.expose()).map(Value::key).map_err(|_| missing());
            }
            Kind::Pod => pod_keys(self.pod(name)?),
            Kind::Unit => unit_keys(self.unit(query)?),
            Kind::Certificate => {
                let found = self.certificates.iter().find(|it| it.name == name);
                json!(found.ok_or_else(|| not_granted(Kind::Certificate, name, "certificates"))?)
            }
            Kind::Secret => {
                let found = self.secrets.iter().find(|it| it.name == name);
                let secret = found.ok_or_else(|| not_granted(Kind::Secret, name, "secrets"))?;
                match query.key.strip_prefix("data.") {
                    Some(field) => return secret_member(secret, field),
                    None => json!(secret),
                }
            }
            kind => return Err(NotFound(format!("a {kind} has no keys to get"))),
        };
        key_of(record, query)
    }

    fn pod(&self, name: &str) -> Result<&Pod, NotFound> {
        let found = self.pods.iter().find(|pod| pod.name == name);
        found.ok_or_else(|| not_granted(Kind::Pod, name, "pods"))
    }

    fn unit(&self, query: &Query) -> Result<&Unit, NotFound> {
        let name = &query.name;
        let pods = match &query.pod {
            Some(pod) => std::slice::from_ref(self.pod(pod)?),
            None => &self.pods,
        };
        let matches: Vec<_> = pods
            .iter()
            .filter_map(|pod| Some((&pod.name, pod.units.iter().find(|it| it.name == *name)?)))
            .collect();
        let own = matches.iter().find(|(pod, _)| Some(*pod) == self.own_pod.as_ref());
        match (own, matches.as_slice()) {
            (Some((_, unit)), _) | (None, [(_, unit)]) => Ok(unit),
            (None, []) => Err(NotFound(format!(
                "no unit named `{name}` is in this pod or in one listed under `pods`"
            ))),
            (None, several) => {
                let forms: Vec<_> =
                    several.iter().map(|(pod, _)| format!("+/pod/{pod}/unit/{name}")).collect();
                Err(NotFound(format!("unit `{name}` is ambiguous: use {}", forms.join(" or "))))
            }
        }
    }
}

fn own(query: &Query, record: &impl Serialize) -> Result<Json, NotFound> {
    if query.name != "self" {
        return Err(NotFound(format!("only +/{}/self can be read", query.kind)));
    }
    Ok(json!(record))
}

fn not_granted(kind: Kind, name: &str, list: &str) -> NotFound {
    NotFound(format!("no {kind} named `{name}` is granted to this unit under `{list}`"))
}

fn pod_keys(pod: &Pod) -> Json {
    let units: Vec<_> = pod.units.iter().map(|unit| &unit.name).collect();
    json!({"id": pod.id, "name": pod.name, "units": units})
}

fn unit_keys(unit: &Unit) -> Json {
    let Unit { id, name, kind, count, primary, members } = unit;
    let mut keys =
        json!({"id": id, "name": name, "kind": kind, "count": count, "primary": primary});
    for (prefix, health) in [("", None), ("healthy_", Some(true)), ("unhealthy_", Some(false))] {
        for kind in AddressKind::ALL {
            let addresses: Vec<_> = members
                .iter()
                .filter(|member| health.is_none_or(|healthy| member.healthy == healthy))
                .filter_map(|member| member.addresses.get(kind))
                .collect();
            keys[format!("{prefix}{}", kind.key())] = json!(addresses);
        }
    }
    keys
}

fn secret_member(secret: &Secret, field: &str) -> Result<Value, NotFound> {
    let name = &secret.name;
    let mut members = Some(secret)
        .filter(|secret| secret.r#type == Secret::JSON)
        .and_then(|secret| serde_json::from_str::<Map<_, _>>(secret.data.expose()).ok())
        .ok_or_else(|| NotFound(format!("secret `{name}` is not a JSON object")))?;
    let member = members.remove(field).map(Value::member);
    member.ok_or_else(|| NotFound(format!("secret `{name}` has no field `{field}`")))
}

fn key_of(mut record: Json, query: &Query) -> Result<Value, NotFound> {
    if let Some(found) = record.get_mut(&query.key) {
        return Ok(Value::key(found.take()));
    }
    let keys = record.as_object().into_iter().flat_map(Map::keys);
    let nearest = keys.min_by_key(|key| strsim::levenshtein(key, &query.key));
    let hint = nearest.map(|key| format!("; the nearest is `{key}`")).unwrap_or_default();
    Err(NotFound(format!("{} has no key `{}`{hint}", query.kind, query.key)))
}
