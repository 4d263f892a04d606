//! A pod's workload comes from what the API server says of it, or else from its name.

use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;

use super::object::{Key, Metadata, Object};
use crate::sample::Pod;

/// These are controllers that make a new StatefulSet, Job or Deployment for each group or revision,
/// and label its pods with their own name. The outermost comes first.
const OUTER_CONTROLLERS: [(&str, &str); 4] = [
    ("serving.kserve.io/inferenceservice", "InferenceService"),
    ("serving.knative.dev/service", "Service"),
    ("leaderworkerset.sigs.k8s.io/name", "LeaderWorkerSet"),
    ("jobset.sigs.k8s.io/jobset-name", "JobSet"),
];
/// These name a ReplicaSet after themselves and the hash in this label.
const REPLICA_SET_OWNERS: [(&str, &str); 2] = [
    ("pod-template-hash", "Deployment"),
    ("rollouts-pod-template-hash", "Rollout"),
];
/// Kubernetes makes up suffixes from these characters, so that they never spell a word.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
/// This is how long after its scheduled time a CronJob's pod may be made.
const CRON_DELAY: Duration = Duration::from_secs(30 * 86_400);

#[derive(Deserialize)]
pub struct PodObject {
    metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
struct Status {
    phase: Option<String>,
}

impl Object for PodObject {
    const PLURAL: &str = "pods";
    const GROUPS: &[&str] = &["/api/v1"];

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

impl PodObject {
    /// Returns `None` once the pod has finished.
    pub fn running(&self) -> Option<Pod> {
        if matches!(self.status.phase.as_deref(), Some("Succeeded" | "Failed")) {
            return None;
        }
        let metadata = &self.metadata;
        let (workload, kind) = workload(metadata);
        Some(Pod {
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            workload: workload.into(),
            workload_kind: Some(kind.into()),
            uid: metadata
                .annotations
                .static_uid
                .clone()
                .or_else(|| metadata.uid.clone()),
        })
    }
}

/// Returns the name and kind of the pod's workload.
fn workload(pod: &Metadata) -> (&str, &str) {
    let outer = OUTER_CONTROLLERS
        .iter()
        .find_map(|&(label, kind)| Some((pod.labels.get(label)?.as_str(), kind)));
    // A static pod is owned by its node.
    let owner = pod
        .owner_references
        .iter()
        .find(|owner| owner.controller && owner.kind != "Node");
    let Some(owner) = owner else {
        return (&pod.name, "Pod");
    };
    let above = match owner.kind.as_str() {
        "ReplicaSet" => replica_set_owner(&owner.name, pod),
        "Job" => cron_job(&owner.name, pod).map(|name| (name, "CronJob")),
        _ => None,
    };
    outer.or(above).unwrap_or((&owner.name, &owner.kind))
}

fn replica_set_owner<'a>(replica_set: &'a str, pod: &Metadata) -> Option<(&'a str, &'static str)> {
    let (name, hash) = replica_set.rsplit_once('-')?;
    let has = |label| pod.labels.get(label).is_some_and(|value| value == hash);
    REPLICA_SET_OWNERS
        .iter()
        .find(|(label, _)| has(*label))
        .map(|&(_, kind)| (name, kind))
}

/// A CronJob's Job ends in its scheduled time, in minutes since the epoch.
fn cron_job<'a>(job: &'a str, pod: &Metadata) -> Option<&'a str> {
    let (name, minutes) = job.rsplit_once('-')?;
    let scheduled = UNIX_EPOCH + Duration::from_secs(u64::from(minutes.parse::<u32>().ok()?) * 60);
    let created = humantime::parse_rfc3339(pod.creation_timestamp.as_deref()?).ok()?;
    (created.duration_since(scheduled).ok()? < CRON_DELAY).then_some(name)
}

/// A name does not prove a kind, so that stays unknown.
pub fn from_name((namespace, name): &Key) -> Pod {
    Pod {
        namespace: namespace.clone(),
        name: name.clone(),
        workload: stem(name).into(),
        ..Pod::default()
    }
}

/// Drops a Deployment's `-HASH-xxxxx`, a DaemonSet's or Job's `-xxxxx`, or a StatefulSet's `-N`.
fn stem(pod: &str) -> &str {
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let generated = |part: &str| part.chars().all(|character| GENERATED.contains(character));
    match without_suffix(pod, |part| part.len() == 5 && generated(part)) {
        Some(owner) => {
            let hash_or_time = |part: &str| {
                ((6..=10).contains(&part.len()) && generated(part))
                    || (part.len() == 8 && digits(part))
            };
            without_suffix(owner, hash_or_time).unwrap_or(owner)
        }
        None => without_suffix(pod, digits).unwrap_or(pod),
    }
}

fn without_suffix(name: &str, fits: impl Fn(&str) -> bool) -> Option<&str> {
    let (stem, suffix) = name.rsplit_once('-')?;
    (!stem.is_empty() && !suffix.is_empty() && fits(suffix)).then_some(stem)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn running(metadata: Value) -> Pod {
        serde_json::from_value::<PodObject>(json!({ "metadata": metadata }))
            .unwrap()
            .running()
            .unwrap()
    }

    #[test]
    fn the_workload_is_the_controller_that_outlives_a_rollout() {
        for (kind, owner, labels, expected) in [
            (
                "ReplicaSet",
                "chat-7d9f8c6b5",
                json!({"pod-template-hash": "7d9f8c6b5"}),
                "Deployment/chat",
            ),
            (
                "ReplicaSet",
                "chat-6b5",
                json!({"rollouts-pod-template-hash": "6b5"}),
                "Rollout/chat",
            ),
            ("ReplicaSet", "chat-v2", json!({}), "ReplicaSet/chat-v2"),
            ("StatefulSet", "chat-70", json!({}), "StatefulSet/chat-70"),
            (
                "StatefulSet",
                "big-3",
                json!({"leaderworkerset.sigs.k8s.io/name": "big"}),
                "LeaderWorkerSet/big",
            ),
            ("Job", "eval-29453760", json!({}), "CronJob/eval"),
            ("Job", "eval-20260101", json!({}), "Job/eval-20260101"),
            ("RayCluster", "ray", json!({}), "RayCluster/ray"),
            ("Node", "node-1", json!({}), "Pod/p"),
        ] {
            let pod = running(json!({
                "name": "p",
                "creationTimestamp": "2026-01-01T00:00:02Z",
                "labels": labels,
                "ownerReferences": [
                    {"kind": "Workflow", "name": "no-controller"},
                    {"kind": kind, "name": owner, "controller": true},
                ],
            }));
            assert_eq!(
                format!("{}/{}", pod.workload_kind.unwrap(), pod.workload),
                expected
            );
        }
    }

    #[test]
    fn a_static_pod_has_the_uid_of_its_cgroup() {
        assert_eq!(running(json!({"uid": "u"})).uid.as_deref(), Some("u"));
        let mirror = json!({"uid": "u", "annotations": {"kubernetes.io/config.mirror": "hash"}});
        assert_eq!(running(mirror).uid.as_deref(), Some("hash"));
    }

    #[test]
    fn a_name_loses_only_what_kubernetes_added() {
        for (pod, expected) in [
            ("llama-3-8b-7d9f8c6b54-x2v4q", "llama-3-8b"),
            ("llama-405b-x2v4q", "llama-405b"),
            ("eval-29453760-x2v4q", "eval"),
            ("chat-12", "chat"),
            ("my-llama", "my-llama"),
            ("notebook", "notebook"),
            ("-0", "-0"),
        ] {
            assert_eq!(stem(pod), expected);
        }
    }
}
