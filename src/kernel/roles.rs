//! This module finds layer roles, from the order and shapes of the GEMMs between one attention and
//! the next.
//!
//! Such a stretch is: o_proj, the MLP or the experts, at the end of a step the output head, and the
//! next layer's qkv.

use super::run::{Run, most_common};
use super::{Family, Role, Work, marlin};

/// A linear layer is a GEMM with one weight matrix.
#[derive(Clone, Copy)]
struct Linear {
    /// This is the index of its launch.
    at: usize,
    features: Option<u32>,
    depth: Option<u32>,
    on_tensor_cores: bool,
}

impl Linear {
    fn weight(&self) -> (Option<u32>, Option<u32>) {
        (self.features, self.depth)
    }
}

#[derive(Default)]
struct Stretch {
    linears: Vec<Linear>,
    /// This many of the linear layers come before the last launch for experts.
    before_experts: Option<usize>,
}

/// Returns one role for each run.
pub fn of(runs: &[Run]) -> Vec<Role> {
    let mut roles: Vec<_> = runs
        .iter()
        .map(|run| role_by_name(run.kernel.work))
        .collect();
    mark_attention_matmuls(runs, &mut roles);
    if let [head, whole @ .., tail] = stretches(runs, &roles).as_slice() {
        let usual = most_common(whole.iter().map(|stretch| stretch.linears.len())).unwrap_or(0);
        for stretch in whole {
            for (linear, role) in stretch.linears.iter().zip(label(stretch, usual)) {
                roles[linear.at] = role;
            }
        }
        // The window cuts its first and last stretch, so they follow the nearest usual one.
        let mut models = whole
            .iter()
            .filter(|stretch| stretch.linears.len() == usual);
        if let Some(first) = models.next() {
            follow(
                head.linears.iter().rev(),
                first.linears.iter().rev(),
                hidden(first),
                &mut roles,
            );
            let last = models.next_back().unwrap_or(first);
            follow(
                tail.linears.iter(),
                last.linears.iter(),
                hidden(last),
                &mut roles,
            );
        }
    }
    for at in (1..runs.len()).filter(|&at| continues(runs, at)) {
        roles[at] = roles[at - 1];
    }
    roles
}

fn role_by_name(work: Work) -> Role {
    match work {
        Work::Attention => Role::Attention,
        Work::ExpertGemm | Work::Routing => Role::Moe,
        Work::Collective => Role::Collective,
        _ => Role::Other,
    }
}

/// Returns whether a launch finishes the GEMM of the launch before it.
fn continues(runs: &[Run], at: usize) -> bool {
    let Some(before) = at.checked_sub(1).map(|before| runs[before].kernel) else {
        return false;
    };
    let kernel = runs[at].kernel;
    let full_marlin = before
        .gemm
        .tile
        .is_some_and(|tile| tile.rows == marlin::MAX_ROWS);
    kernel.work == Work::SplitReduce
        || [before.family, kernel.family] == [Family::Marlin; 2] && full_marlin
}

/// An outer product, such as the rotary angles, has no weights.
fn is_linear(run: &Run) -> bool {
    matches!(run.kernel.work, Work::Gemm | Work::ScalarGemm)
        && run.kernel.gemm.shape.depth != Some(1)
}

/// Batched GEMMs are attention when a softmax parts two of them, or when they adjoin an attention
/// kernel, as latent attention's do.
fn mark_attention_matmuls(runs: &[Run], roles: &mut [Role]) {
    let batched = |at: usize| is_linear(&runs[at]) && runs[at].kernel.gemm.shape.batch > 1;
    let fused = |at: usize| runs[at].kernel.work == Work::Attention;
    let marks: Vec<_> = (0..runs.len())
        .filter(|&at| is_linear(&runs[at]) || fused(at))
        .collect();
    for pair in marks.windows(2) {
        let a = pair[0];
        let b = pair[1];
        let softmax = || {
            runs[a..b]
                .iter()
                .any(|run| run.kernel.work == Work::Softmax)
        };
        if batched(a) && (fused(b) || batched(b) && softmax()) || fused(a) && batched(b) {
            roles[a] = Role::Attention;
            roles[b] = Role::Attention;
        }
    }
}

fn stretches(runs: &[Run], roles: &[Role]) -> Vec<Stretch> {
    let mut stretches = Vec::new();
    let mut open = Stretch::default();
    for (at, run) in runs.iter().enumerate() {
        match roles[at] {
            Role::Attention if stretches.is_empty() || !open.linears.is_empty() => {
                stretches.push(std::mem::take(&mut open));
            }
            Role::Moe => open.before_experts = Some(open.linears.len()),
            Role::Other if is_linear(run) && !continues(runs, at) => {
                let shape = run.kernel.gemm.oriented_shape();
                let on_tensor_cores = run.kernel.work == Work::Gemm;
                open.linears.push(Linear {
                    at,
                    features: shape.features,
                    depth: shape.depth,
                    on_tensor_cores,
                });
            }
            _ => {}
        }
    }
    stretches.push(open);
    stretches
}

/// Returns the model's width: what o_proj writes.
fn hidden(stretch: &Stretch) -> Option<u32> {
    stretch.linears.first()?.features
}

/// Returns the roles of a whole stretch. `usual` is the length of most; without shapes it tells
/// what is fused.
fn label(stretch: &Stretch, usual: usize) -> Vec<Role> {
    let [o_proj, rest @ ..] = stretch.linears.as_slice() else {
        return Vec::new();
    };
    let experts = stretch.before_experts.map(|count| count.saturating_sub(1));
    let qkv = qkv_count(
        o_proj,
        &rest[experts.unwrap_or(0)..],
        usual >= 6 && experts.is_none(),
    );
    let middle = &rest[..rest.len() - qkv];
    let writes_hidden =
        |linear: &Linear| linear.features.is_some() && linear.features == o_proj.features;
    let by_shape = middle.iter().rposition(writes_hidden).map(|last| last + 1);
    let (body, extras) = middle.split_at(
        by_shape
            .max(experts)
            .unwrap_or(usual.saturating_sub(1 + qkv).min(middle.len())),
    );
    // Experts that run as plain GEMMs follow a router, which has one output for each.
    let routed = body.len() > 3
        && body[0]
            .features
            .zip(o_proj.features)
            .is_some_and(|(router, hidden)| router < hidden);
    let mut roles = vec![Role::OProj];
    match body.len() {
        length if experts.is_some() || routed => roles.extend(vec![Role::Moe; length]),
        2 => roles.extend([Role::GateUp, Role::Down]),
        3 => roles.extend([Role::GateUp, Role::GateUp, Role::Down]),
        _ => return Vec::new(),
    }
    let longer = stretch.linears.len() > usual;
    roles.extend(
        extras
            .iter()
            .map(|linear| extra(linear, o_proj.features, longer)),
    );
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
        .take_while(|linear| linear.depth == last.depth)
        .count()
}

/// Labels a GEMM between the MLP and qkv: the output head widens, and a latent projection narrows.
fn extra(linear: &Linear, hidden: Option<u32>, unusual: bool) -> Role {
    match linear.features.zip(hidden) {
        Some(_) if linear.depth != hidden => Role::Other,
        Some((features, hidden)) if features > hidden => Role::LmHead,
        Some(_) if !unusual => Role::Qkv,
        None if unusual && linear.on_tensor_cores => Role::LmHead,
        _ => Role::Other,
    }
}

/// Copies roles from `model` as far as the weights are the same.
fn follow<'a>(
    cut: impl Iterator<Item = &'a Linear>,
    model: impl Iterator<Item = &'a Linear>,
    hidden: Option<u32>,
    roles: &mut [Role],
) {
    let model: Vec<_> = model
        .map(|linear| (linear.weight(), roles[linear.at]))
        .collect();
    if model.iter().all(|&(_, role)| role == Role::Other) {
        return;
    }
    let mut model = model
        .into_iter()
        .filter(|&(_, role)| role != Role::LmHead)
        .peekable();
    for linear in cut {
        let same = model.next_if(|&(weight, _)| weight == linear.weight());
        // Without a shape, it may only be a usual GEMM whose call was not logged.
        let unusual = hidden.is_none() || linear.features.is_some();
        roles[linear.at] = same.map_or_else(|| extra(linear, hidden, unusual), |(_, role)| role);
    }
}
