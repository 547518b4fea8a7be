//! Choosing a detector's boxes.

use std::sync::{Mutex, OnceLock};

use despina_kernels::movement::{Corners, Suppression};
use despina_tensor::{DType, Datum, Dim, Element, Result, bail, ensure};

use super::expect_single;
use crate::fact::expect_shape;
use crate::{Attributes, Eager, EagerCall, Fact, Operands};

#[derive(Debug)]
pub(super) struct NonMaxSuppression {
    /// Whether a box is its centre and size, and not two opposite corners.
    centred: bool,
}

impl NonMaxSuppression {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        match attributes.int("center_point_box")?.unwrap_or(0) {
            form @ (0 | 1) => Ok(Self { centred: form == 1 }),
            other => bail!(InvalidModel, "center_point_box is {other}, not 0 or 1"),
        }
    }

    fn corners(&self, &[a, b, c, d]: &[f32; 4]) -> Corners {
        match self.centred {
            true => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
            false => [a.min(c), b.min(d), a.max(c), b.max(d)],
        }
    }

    fn rule(call: &EagerCall) -> Result<Suppression> {
        fn single<T: Element>(call: &EagerCall, index: usize) -> Result<Option<T>> {
            call.optional(index)?.map(|tensor| Ok(tensor.as_slice::<T>()?[0])).transpose()
        }
        let limit = single::<i64>(call, 2)?.unwrap_or(0).max(0) as usize;
        let overlap = single(call, 3)?.unwrap_or(0.0);
        ensure!(
            (0.0..=1.0).contains(&overlap),
            InvalidInput,
            "the overlap threshold is {overlap}, and must be from 0 to 1"
        );
        Ok(Suppression { limit, overlap, score: single(call, 4)? })
    }
}

impl Eager for NonMaxSuppression {
    fn infer(&self, inputs: Operands) -> Result<Vec<Fact>> {
        let [batch, _, count] = &inputs[1].shape[..] else {
            bail!(InvalidModel, "the scores must have three axes, not {}", inputs[1])
        };
        expect_shape("boxes", &inputs[0], &[batch.clone(), count.clone(), 4.into()])?;
        ensure!(count.known() <= Some(u32::MAX.into()), Unsupported, "{count} boxes are too many");
        let roles = ["boxes", "scores", "most boxes", "overlap threshold", "score threshold"];
        for (index, role) in roles.into_iter().enumerate() {
            let Some(input) = inputs.get(index) else { continue };
            input.expect_type(&[if index == 2 { DType::I64 } else { DType::F32 }])?;
            if index >= 2 {
                expect_single(role, input)?;
            }
        }
        Ok(vec![Fact::new(DType::I64, vec![Dim::unknown(), 3.into()])])
    }

    fn types(&self, _: &[Option<DType>]) -> Vec<DType> {
        vec![DType::I64]
    }

    fn compute(&self, call: &EagerCall) -> Result<Vec<Datum>> {
        let (rule, scores) = (Self::rule(call)?, call.tensor(1)?);
        let (classes, count, scores) = (scores.shape()[1], scores.shape()[2], scores.as_slice()?);
        let boxes = call.tensor(0)?.as_slice::<f32>()?.as_chunks().0;
        let boxes = Vec::from_iter(boxes.iter().map(|form| self.corners(form)));

        // A task for each class of each image, and scratch for each thread.
        let chosen = vec![OnceLock::new(); scores.len() / count.max(1)];
        let scratch = |_| Mutex::new((vec![0; count], vec![0.0; rule.scratch(count)]));
        let scratch = Vec::from_iter((0..call.cpu.team.threads().min(chosen.len())).map(scratch));
        let isa = call.cpu.isa;
        call.cpu.team.for_each(chosen.len(), &|task, slot| {
            let (order, kept) = &mut *scratch[slot].lock().expect("no other thread has the slot");
            let (boxes, scores) =
                (&boxes[task / classes * count..], &scores[task * count..][..count]);
            chosen[task].get_or_init(|| rule.select(isa, boxes, scores, order, kept).to_vec());
        });

        let chosen = chosen.iter().map(|boxes| boxes.get().expect("every task has run"));
        let mut output = call.zeros(DType::I64, &[chosen.clone().map(Vec::len).sum(), 3])?;
        let mut rows = output.as_mut_slice::<i64>()?.as_chunks_mut().0.iter_mut();
        for (task, boxes) in chosen.enumerate() {
            for (&index, row) in boxes.iter().zip(&mut rows) {
                *row = [(task / classes) as i64, (task % classes) as i64, index as i64];
            }
        }
        Ok(vec![output.into()])
    }
}
