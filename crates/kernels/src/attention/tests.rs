use super::*;
use crate::testing::{assert_close, guarded, random, same_at_any_thread_count};

/// One row of the output.
fn reference(kernel: &AttentionKernel, inputs: &AttentionInputs, at: [usize; 3]) -> Vec<f64> {
    let (AttentionKernel { size, rules, group, .. }, [batch, head, query]) = (kernel, at);
    let get = |operand: usize, row: usize, column: usize| {
        let (heads, head) =
            (kernel.strides[operand], if operand == 0 { head } else { head / group });
        f64::from(inputs.operands[operand][heads.at(batch, head, row) + column * heads.0[3]])
    };
    let place = |heads: Heads, key: usize| heads.at(batch, head, query) + key * heads.0[3];
    let position = query as i64 + inputs.offsets.map_or(0, |offsets| offsets[batch]);
    let weight = |key: usize| {
        let dot: f64 = (0..size.depth).map(|step| get(0, query, step) * get(1, step, key)).sum();
        let mut score = dot * f64::from(size.scale);
        if let Some(cap) = rules.cap.map(f64::from) {
            score = cap * (score / cap).tanh();
        }
        score += inputs.mask.map_or(0.0, |(mask, heads)| f64::from(mask[place(heads, key)]));
        let mut distances = [position - key as i64, key as i64 - position].into_iter();
        let near =
            |reach: Option<usize>, distance| reach.is_none_or(|reach| distance <= reach as i64);
        let seen = rules.window.iter().zip(&mut distances).all(|(&reach, far)| near(reach, far))
            && inputs.condition.is_none_or(|(flags, heads)| flags[place(heads, key)] != 0);
        if seen { score.exp() } else { 0.0 }
    };
    let weights = Vec::from_iter((0..size.keys).map(weight));
    let total = weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    let value = |column| (0..size.keys).map(|key| weights[key] / total * get(2, key, column)).sum();
    (0..size.value_depth).map(value).collect()
}

fn check(kernel: &AttentionKernel, inputs: &AttentionInputs) {
    let Attention { batch, heads, queries, interleaved, .. } = kernel.size;
    let want = Vec::from_iter((0..batch * heads * queries).flat_map(|at| {
        let [head, query] = match interleaved {
            true => [at % heads, at / heads % queries],
            false => [at / queries % heads, at % queries],
        };
        reference(kernel, inputs, [at / (heads * queries), head, query])
    }));
    same_at_any_thread_count(|cpu| {
        let got = guarded(want.len(), |output| {
            let len = kernel.scratch_len(cpu.isa, cpu.team.threads());
            kernel.run(cpu, inputs, &mut vec![f32::NAN; len], [output, &mut []]);
        });
        assert_close(&got, &want, kernel.size.depth, &(cpu, kernel));
        got
    });
}

#[test]
fn attention_matches_the_reference() {
    let sizes = [
        [1, 1, 1, 1, 1, 1, 1],
        [2, 3, 1, 17, 17, 32, 32],
        [1, 1, 1, 130, 177, 20, 70],
        [1, 2, 1, 5, 530, 8, 3],
        [2, 2, 3, 1, 200, 40, 83],
        [1, 1, 2, 60, 3, 4, 4],
    ];
    for [batch, shared, group, queries, keys, depth, value_depth] in sizes {
        let heads = shared * group;
        let [q, k, v] = [group * queries * depth, keys * depth, keys * value_depth]
            .map(|len| random(batch * shared * len));
        let mut mask = random(batch * queries * keys);
        let flags = Vec::from_iter(random(mask.len()).iter().map(|&x| u8::from(x > -0.5)));
        mask.iter_mut().skip(1).step_by(3).for_each(|bias| *bias = f32::MIN);
        let (by_key, by_query) = (Heads([keys, 0, 0, 1]), Heads([queries * keys, 0, keys, 1]));
        let offsets = vec![keys as i64 - queries as i64; batch];
        let plain = AttentionInputs { operands: [&q, &k, &v], ..AttentionInputs::default() };
        let windowed = AttentionRules {
            cap: Some(1.5),
            window: [Some(70), Some(0)],
            fill: Some(Fill { when: false, value: f32::NEG_INFINITY, before_mask: false }),
            blind_rows: BlindRows::Zero,
            shown: None,
        };
        let sparse = AttentionInputs {
            condition: Some((&flags, by_query)),
            offsets: Some(&offsets),
            ..plain
        };
        let variants = [
            (plain, AttentionRules::default(), false),
            (AttentionInputs { mask: Some((&mask, by_key)), ..plain }, Default::default(), true),
            (AttentionInputs { mask: Some((&mask, by_query)), ..plain }, Default::default(), false),
            (sparse, windowed, true),
        ];
        for (inputs, rules, interleaved) in variants {
            let scale = 0.3;
            let size =
                Attention { batch, heads, queries, keys, depth, value_depth, scale, interleaved };
            let strides = [
                Heads([queries * heads * depth, depth, heads * depth, 1]),
                Heads([keys * shared * depth, depth, 1, shared * depth]),
                Heads([shared * keys * value_depth, keys * value_depth, value_depth, 1]),
            ];
            check(&AttentionKernel { size, rules, group, strides, key_limit: keys }, &inputs);
        }
    }
}

#[test]
fn the_delta_rule_matches_the_reference() {
    let [tokens, depth, width] = [5, 7, 83];
    let [q, k, v, decay, rates] = [depth, depth, width, depth, 1].map(|len| random(tokens * len));
    let (mut state, mut want) = (vec![vec![0.0; depth]; width], Vec::new());
    for token in 0..tokens {
        let of = |all: &[f32], row: usize| f64::from(all[token * depth + row]);
        for (column, state) in state.iter_mut().enumerate() {
            (0..depth).for_each(|row| state[row] *= of(&decay, row));
            let held: f64 = (0..depth).map(|row| state[row] * of(&k, row)).sum();
            let new = f64::from(rates[token]) * (f64::from(v[token * width + column]) - held);
            (0..depth).for_each(|row| state[row] += of(&k, row) * new);
            want.push((0..depth).map(|row| state[row] * of(&q, row) * 0.5).sum());
        }
    }
    let attention = LinearAttention {
        batch: 1,
        tokens,
        query_heads: 1,
        key_heads: 1,
        state_heads: 1,
        depth,
        value_depth: width,
        scale: 0.5,
    };
    let (decay, rates) = (Some(&decay[..]), Some(&rates[..]));
    let inputs = LinearAttentionInputs { operands: [&q, &k, &v], state: None, decay, rates };
    same_at_any_thread_count(|cpu| {
        let got = guarded(want.len(), |output| {
            attention.run(cpu, &inputs, [output, &mut vec![f32::NAN; depth * width], &mut []])
        });
        assert_close(&got, &want, tokens * depth, cpu);
        got
    });
}
