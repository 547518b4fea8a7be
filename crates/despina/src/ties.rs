//! Open axes that a model gives one name.
//!
//! The compiler takes them to be equal, which is what lets most patterns fuse. But authors often
//! name axes alike that are not, and other engines let that pass. So a run that breaks a tie goes to
//! a second session, which assumes none.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use despina_kernels::PerProcess;
use despina_tensor::Result;

use crate::{Axis, Model, Session};

/// An input's index, and an axis of it.
type Place = (usize, usize);

pub(crate) struct Ties {
    pairs: Vec<[Place; 2]>,
    untied: PerProcess<Mutex<Untied>>,
}

#[derive(Default)]
struct Untied {
    model: Option<Result<Model>>,
    session: Option<Arc<Session>>,
}

impl Ties {
    pub fn of(model: &Model) -> Self {
        let (mut first_places, mut pairs) = (HashMap::new(), Vec::new());
        // Gears tie only what is equal in all of them.
        let breakable = !model.is_untied() && model.gears().is_none();
        for (input, info) in model.inputs().iter().enumerate().filter(|_| breakable) {
            for (index, axis) in info.shape.iter().enumerate() {
                if let Axis::Open(Some(name)) = axis {
                    let first = *first_places.entry(name).or_insert((input, index));
                    pairs.push([first, (input, index)]);
                }
            }
        }
        Self { pairs, untied: PerProcess::new() }
    }

    /// The session for inputs of these shapes, if they break a tie and the model can take them even
    /// so. Otherwise the first session runs them, or says what is wrong with them.
    pub fn detour(&self, model: &Model, shapes: &[&[usize]]) -> Result<Option<Arc<Session>>> {
        let size = |(input, axis): Place| shapes[input].get(axis);
        if self.pairs.iter().all(|&[first, other]| size(first) == size(other)) {
            return Ok(None);
        }
        let mut untied =
            self.untied.get(Mutex::default).lock().unwrap_or_else(PoisonError::into_inner);
        let Untied { model: second, session } = &mut *untied;
        // A plan is cheap, and spares the weights a second load for inputs that are plainly wrong.
        let fits =
            |model: &&Model| model.obstacle_to_planning().is_some() || model.plan(shapes).is_ok();
        let Some(second) = second.get_or_insert_with(|| model.untied()).as_ref().ok().filter(fits)
        else {
            return Ok(None);
        };
        if session.is_none() {
            *session = Some(second.load()?.into());
        }
        Ok(session.clone())
    }
}
