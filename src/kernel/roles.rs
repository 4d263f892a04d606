//! This module finds layer roles, from the order and shapes of the GEMMs between one attention and
//! the next.
//!
//! Such a stretch is: o_proj, the MLP or the experts, at the end of a step the output head, and the
//! next layer's qkv. A GEMM whose role would be a guess has none.

use std::collections::BTreeMap;

use super::linears::{self, Linear, Weight, continues};
use super::run::{Run, most_common};
use super::{Family, Role, Weights, Work, sampling};

/// Beside the experts' own kernels there is a router, and a shared expert with up to four GEMMs.
const MAX_LINEARS_BESIDE_EXPERTS: usize = 5;

struct Stretch<'a> {
    linears: &'a [Linear],
    /// This many of the linear layers come before the last launch for experts.
    before_experts: Option<usize>,
}

/// This is what most stretches of a window have in common.
struct Usual {
    length: usize,
    /// These weights are in most stretches, so none of them is the output head's.
    weights: Vec<Weight>,
}

/// Returns one role for each run. A weight that the engine has told overrules the order.
pub fn of(runs: &[Run], weights: &Weights) -> Vec<Role> {
    let mut roles: Vec<_> = runs
        .iter()
        .map(|run| role_by_name(run.kernel.work))
        .collect();
    if !runs.iter().any(|run| run.kernel.work == Work::Routing) {
        let is_dense = |(run, _): &(&Run, _)| run.kernel.family.is_also_dense();
        runs.iter()
            .zip(&mut roles)
            .filter(is_dense)
            .for_each(|(_, role)| *role = Role::Other);
    }
    linears::mark_attention_matmuls(runs, &mut roles);
    linears::mark_attention_by_place(runs, &mut roles);
    let linears = linears::of(runs, &roles);
    let stretches = stretches(&linears, &roles);
    if let [head, tail] = stretches.as_slice() {
        label_one_layer(head, tail, &mut roles);
    } else if let [head, whole @ .., tail] = stretches.as_slice() {
        let usual = Usual::of(whole);
        let mut by_weight = BTreeMap::new();
        for stretch in whole {
            for (linear, role) in stretch.linears.iter().zip(label(stretch, &usual)) {
                roles[linear.at] = role;
                let known = by_weight.entry(linear.weight()).or_insert(role);
                *known = if *known == role { role } else { Role::Other };
            }
        }
        by_weight.retain(|&(features, _), role| features.is_some() && *role != Role::Other);
        // The window cuts its first and last stretch, so they follow the nearest usual one.
        let mut models = whole
            .iter()
            .filter(|stretch| stretch.linears.len() == usual.length);
        if let Some(first) = models.next() {
            let (cut, model) = (head.linears.iter().rev(), first.linears.iter().rev());
            follow(cut, model, hidden(first), &by_weight, &mut roles);
            let last = models.next_back().unwrap_or(first);
            let (cut, model) = (tail.linears.iter(), last.linears.iter());
            follow(cut, model, hidden(last), &by_weight, &mut roles);
        }
    }
    for (run, role) in runs.iter().zip(&mut roles) {
        *role = weights.role_of(run).unwrap_or(*role);
    }
    for at in (1..runs.len()).filter(|&at| continues(runs, at)) {
        roles[at] = roles[at - 1];
    }
    mark_routers(runs, &mut roles);
    sampling::mark(runs, &mut roles);
    roles
}

/// A softmax or a top-k between two launches for the experts is their router's.
fn mark_routers(runs: &[Run], roles: &mut [Role]) {
    let placed: Vec<_> = (0..runs.len())
        .filter(|&at| roles[at] != Role::Other)
        .collect();
    for pair in placed.windows(2) {
        if [roles[pair[0]], roles[pair[1]]] == [Role::Moe; 2] {
            let picks = |&at: &usize| runs[at].kernel.family == Family::Sampling;
            (pair[0]..pair[1])
                .filter(picks)
                .for_each(|at| roles[at] = Role::Moe);
        }
    }
}

/// A draft model's step has one attention. What follows it up to the sampler, and then what comes
/// before it, make a whole stretch.
fn label_one_layer(head: &Stretch, tail: &Stretch, roles: &mut [Role]) {
    if tail.linears.last().is_some_and(|last| last.sampled) {
        let linears = [tail.linears, head.linears].concat();
        let stretch = Stretch {
            linears: &linears,
            before_experts: tail.before_experts,
        };
        let usual = Usual {
            length: linears.len() - 1,
            weights: Vec::new(),
        };
        for (linear, role) in linears.iter().zip(label(&stretch, &usual)) {
            roles[linear.at] = role;
        }
    }
}

fn role_by_name(work: Work) -> Role {
    match work {
        Work::Attention => Role::Attention,
        Work::ExpertGemm | Work::Routing => Role::Moe,
        Work::Collective => Role::Collective,
        _ => Role::Other,
    }
}

fn stretches<'a>(linears: &'a [Linear], roles: &[Role]) -> Vec<Stretch<'a>> {
    let mut stretches = Vec::new();
    let mut rest = linears;
    let mut before_experts = None;
    for (at, role) in roles.iter().enumerate() {
        let count = rest.partition_point(|linear| linear.at < at);
        if *role == Role::Moe {
            before_experts = Some(count);
        } else if *role == Role::Attention && (stretches.is_empty() || count > 0) {
            stretches.push(Stretch {
                linears: &rest[..count],
                before_experts: before_experts.take(),
            });
            rest = &rest[count..];
        }
    }
    stretches.push(Stretch {
        linears: rest,
        before_experts,
    });
    stretches
}

impl Usual {
    fn of(stretches: &[Stretch]) -> Self {
        let mut counts = BTreeMap::<Weight, usize>::new();
        for linear in stretches.iter().flat_map(|stretch| stretch.linears) {
            *counts.entry(linear.weight()).or_default() += 1;
        }
        counts.retain(|weight, count| weight.0.is_some() && *count > (stretches.len() / 2).max(1));
        Self {
            length: most_common(stretches.iter().map(|stretch| stretch.linears.len())).unwrap_or(0),
            weights: counts.into_keys().collect(),
        }
    }

    fn has(&self, linear: &Linear) -> bool {
        self.weights.binary_search(&linear.weight()).is_ok()
    }
}

/// Returns the model's width: what o_proj writes.
fn hidden(stretch: &Stretch) -> Option<u32> {
    stretch.linears.first()?.features
}

/// Returns the roles of a whole stretch. Without shapes, its usual length tells what is fused.
fn label(stretch: &Stretch, usual: &Usual) -> Vec<Role> {
    let [o_proj, rest @ ..] = stretch.linears else {
        return Vec::new();
    };
    let hidden = o_proj.features;
    let experts = stretch.before_experts.map(|count| count.saturating_sub(1));
    // The MLP has two GEMMs at least, the first of which may be a router or very wide.
    let after_mlp = experts.unwrap_or(2).min(rest.len());
    let reads_hidden = |linear: &Linear| {
        linear
            .depth
            .zip(hidden)
            .is_none_or(|(depth, hidden)| depth == hidden)
    };
    let is_head =
        |linear: &Linear| linear.is_surely_head() && reads_hidden(linear) && !usual.has(linear);
    let head = (after_mlp..rest.len()).find(|&at| is_head(&rest[at]));
    let qkv = qkv_count(
        o_proj,
        &rest[head.map_or(experts.unwrap_or(0), |head| head + 1)..],
        usual.length >= 6 && experts.is_none(),
    );
    let middle = &rest[..rest.len() - qkv];
    let before_head = &middle[..head.unwrap_or(middle.len())];
    let writes_hidden = |linear: &Linear| linear.features.is_some() && linear.features == hidden;
    let by_shape = before_head
        .iter()
        .rposition(writes_hidden)
        .map(|last| last + 1);
    // Without shapes, a fused activation tells the MLP's end. Else a second projection for attention, as a
    // delta rule has, would pass for a part of it.
    let by_activation = before_head.get(1).filter(|down| down.activated).map(|_| 2);
    let by_count = usual.length.saturating_sub(1 + qkv).min(before_head.len());
    let (body, extras) =
        middle.split_at(by_shape.max(experts).or(by_activation).unwrap_or(by_count));
    // Experts that run as plain GEMMs follow a router, which has one output for each.
    let is_narrow = |linear: &Linear| {
        linear
            .features
            .zip(hidden)
            .is_some_and(|(own, hidden)| own < hidden)
    };
    let routed = experts.is_none() && body.len() > 3 && is_narrow(&body[0]);
    let writes_another_width = |linear: &Linear| {
        linear
            .features
            .zip(hidden)
            .is_some_and(|(own, hidden)| own != hidden)
    };
    let mut roles = vec![Role::OProj];
    match body.len() {
        // So it is where attention and the MLP run side by side, and the first GEMM is no o_proj.
        _ if experts.is_none() && body.last().is_some_and(writes_another_width) => {
            return Vec::new();
        }
        length if routed || experts.is_some() && length <= MAX_LINEARS_BESIDE_EXPERTS => {
            roles.extend(vec![Role::Moe; length])
        }
        2 if experts.is_none() => roles.extend([Role::GateUp, Role::Down]),
        3 if experts.is_none() && (by_shape.is_some() || qkv > 1) => {
            roles.extend([Role::GateUp, Role::GateUp, Role::Down])
        }
        _ => return Vec::new(),
    }
    let longer = stretch.linears.len() > usual.length;
    roles.extend(extras.iter().map(|linear| match linear.features {
        // This is the gate of a shared expert.
        Some(1) if experts.is_some() => Role::Moe,
        _ if usual.has(linear) => Role::Qkv,
        _ => extra(linear, hidden, longer),
    }));
    roles.extend(vec![Role::Qkv; qkv]);
    roles
}

/// A fused projection is wider than the queries, which are what o_proj reads.
fn qkv_count(o_proj: &Linear, candidates: &[Linear], unfused_by_count: bool) -> usize {
    let Some(last) = candidates.last() else {
        return 0;
    };
    let unfused = last
        .features
        .zip(o_proj.depth)
        .map_or(unfused_by_count, |(features, queries)| features <= queries);
    let max_count = if unfused { 3 } else { 1 };
    candidates
        .iter()
        .rev()
        .take(max_count)
        .take_while(|linear| linear.depth == last.depth && linear.features != Some(1))
        .count()
}

/// Labels a GEMM between the MLP and qkv. One that every layer has is a latent projection, and
/// the output head widens unless it is sharded.
fn extra(linear: &Linear, hidden: Option<u32>, unusual: bool) -> Role {
    match linear.features.zip(hidden) {
        Some(_) if linear.depth != hidden => Role::Other,
        _ if linear.is_surely_head() => Role::LmHead,
        Some(_) if !unusual => Role::Qkv,
        Some((features, hidden)) if features > hidden => Role::LmHead,
        _ => Role::Other,
    }
}

/// Copies roles from `model` as far as the weights are the same, and otherwise from the whole stretches.
fn follow<'a>(
    cut: impl Iterator<Item = &'a Linear>,
    model: impl Iterator<Item = &'a Linear>,
    hidden: Option<u32>,
    by_weight: &BTreeMap<Weight, Role>,
    roles: &mut [Role],
) {
    let model: Vec<_> = model
        .map(|linear| (linear.weight(), roles[linear.at]))
        .collect();
    if model.iter().all(|&(_, role)| role == Role::Other) {
        return;
    }
    // A stretch that differs right beside its attention is another model's.
    let mut cut = cut.peekable();
    let is_alike = cut.peek().map(|linear| linear.weight()) == Some(model[0].0);
    let mut model = model
        .into_iter()
        .filter(|&(_, role)| is_alike && role != Role::LmHead)
        .peekable();
    for linear in cut {
        // Without shapes, the output head would pass for the next layer's qkv.
        let is_head = |role| role == Role::Qkv && linear.sampled;
        let same = model.next_if(|&(weight, role)| weight == linear.weight() && !is_head(role));
        roles[linear.at] = same
            .map(|(_, role)| role)
            .or_else(|| by_weight.get(&linear.weight()).copied())
            .unwrap_or_else(|| extra(linear, hidden, true));
    }
}
