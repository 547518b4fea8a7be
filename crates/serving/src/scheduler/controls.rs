//! The inputs that the server makes for a sequence: its controls and its implicit state.

use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use despina::DType;
use parking_lot::Mutex;

use crate::config::ModelSequenceBatching;
use crate::config::model_sequence_batching::control::Kind;
use crate::config::model_sequence_batching::initial_state::StateData;
use crate::config::model_sequence_batching::{ControlInput, State};
use crate::repository::ModelFolder;
use crate::signature::ANY;
use crate::{NamedTensor, Quoted, Result, Sequence, SequenceId};
use crate::{datatype, failure, require, strings};

/// What one sequence carries from a request to the next.
#[derive(Default)]
pub(crate) struct SequenceMemory {
    /// In the order of the configuration's states. None until the model has returned one.
    states: Mutex<Vec<Option<NamedTensor>>>,
    is_abandoned: AtomicBool,
}

impl SequenceMemory {
    /// A state that the model did not return stays as it was.
    pub fn store(&self, made: Vec<Option<NamedTensor>>) {
        let mut states = self.states.lock();
        states.resize(made.len(), None);
        for (state, made) in states.iter_mut().zip(made) {
            if let Some(made) = made {
                // It may be a slice of a whole batch, which it would keep alive.
                *state = Some(NamedTensor { data: Bytes::copy_from_slice(&made.data), ..made });
            }
        }
    }

    /// A request was cancelled, so the client cannot know the state.
    pub fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::Relaxed)
    }
}

struct Control {
    name: String,
    kind: Kind,
    dtype: DType,
    /// Empty for the sequence's id.
    false_and_true: [Bytes; 2],
}

pub(crate) struct SequenceInputs {
    controls: Vec<Control>,
    initial_states: Vec<NamedTensor>,
    is_batched: bool,
}

impl SequenceInputs {
    pub fn new(
        config: &ModelSequenceBatching,
        is_batched: bool,
        folder: &ModelFolder,
    ) -> Result<Self> {
        let mut controls = Vec::<Control>::new();
        for input in &config.control_input {
            let place = format_args!("control_input {}", Quoted(&input.name));
            let control = Control::new(input).map_err(|error| error.at(place))?;
            let is_new = controls.iter().all(|other| other.kind != control.kind);
            require!(is_new, "{place}: there is another {}", control.kind.as_str_name());
            controls.push(control);
        }
        let initial = |state: &State| {
            initial_state(state, is_batched, folder)
                .map_err(|error| error.at(format_args!("state {}", Quoted(&state.input_name))))
        };
        let initial_states = config.state.iter().map(initial).collect::<Result<_>>()?;
        Ok(Self { controls, initial_states, is_batched })
    }

    pub(super) fn makes(&self, name: &str) -> bool {
        self.controls.iter().any(|control| control.name == name)
            || self.initial_states.iter().any(|state| state.name == name)
    }

    /// Refuses an id that the model's control cannot carry.
    pub(super) fn check_id(&self, id: &SequenceId) -> Result<()> {
        let control = self.controls.iter().find(|c| c.kind == Kind::ControlSequenceCorrid);
        control.map_or(Ok(()), |control| control.encode_id(Some(id)).map(drop))
    }

    /// The controls and states for a request. With no `memory`, for a row that holds none.
    pub fn make(&self, place: &Sequence, memory: Option<&SequenceMemory>) -> Vec<NamedTensor> {
        let control = |control: &Control| {
            let flag = |is_set: bool| control.false_and_true[usize::from(is_set)].clone();
            let data = match control.kind {
                Kind::ControlSequenceStart => flag(place.start),
                Kind::ControlSequenceEnd => flag(place.end),
                Kind::ControlSequenceReady => flag(memory.is_some()),
                // It was checked on arrival.
                Kind::ControlSequenceCorrid => {
                    control.encode_id(place.id.as_ref()).unwrap_or_default()
                }
            };
            let shape = vec![1; 1 + usize::from(self.is_batched)];
            NamedTensor { name: control.name.clone(), dtype: control.dtype, shape, data }
        };
        let stored = memory.map(|memory| memory.states.lock().clone()).unwrap_or_default();
        let state = |(index, initial): (usize, &NamedTensor)| match stored.get(index) {
            Some(Some(state)) => NamedTensor { name: initial.name.clone(), ..state.clone() },
            _ => initial.clone(),
        };
        let states = self.initial_states.iter().enumerate().map(state);
        self.controls.iter().map(control).chain(states).collect()
    }

    /// Sets the controls of a blank job, whose states already have its neighbours' shapes.
    pub(super) fn mark_not_ready(&self, added: &mut [NamedTensor]) {
        let idle = self.make(&Sequence::default(), None).into_iter().take(self.controls.len());
        added.iter_mut().zip(idle).for_each(|(tensor, idle)| *tensor = idle);
    }
}

impl Control {
    fn new(input: &ControlInput) -> Result<Self> {
        let [control] = &input.control[..] else {
            return Err(failure!(InvalidArgument, "it must have one control"));
        };
        let (name, kind) = (input.name.clone(), control.kind());
        fn pair<T: Copy, const N: usize>(values: [T; 2], bytes: fn(T) -> [u8; N]) -> [Bytes; 2] {
            values.map(|value| Bytes::copy_from_slice(&bytes(value)))
        }
        let lists = (
            &control.int32_false_true[..],
            &control.fp32_false_true[..],
            &control.bool_false_true[..],
        );
        let (dtype, false_and_true) = match lists {
            ([], [], []) if kind == Kind::ControlSequenceCorrid => {
                let dtype = datatype::from_config(control.data_type())?;
                require!(
                    matches!(
                        dtype,
                        DType::U64 | DType::I64 | DType::U32 | DType::I32 | DType::String
                    ),
                    "its data_type must be TYPE_STRING, or an integer type of 32 or 64 bits"
                );
                (dtype, Default::default())
            }
            _ if kind == Kind::ControlSequenceCorrid => {
                return Err(failure!(InvalidArgument, "it takes a data_type, not false and true"));
            }
            (&[no, yes], [], []) => (DType::I32, pair([no, yes], i32::to_le_bytes)),
            ([], &[no, yes], []) => (DType::F32, pair([no, yes], f32::to_le_bytes)),
            ([], [], &[no, yes]) => (DType::Bool, pair([no, yes], |flag| [u8::from(flag)])),
            _ => {
                return Err(failure!(
                    InvalidArgument,
                    "it needs two values in one of int32_false_true, fp32_false_true and \
                     bool_false_true"
                ));
            }
        };
        Ok(Self { name, kind, dtype, false_and_true })
    }

    fn encode_id(&self, id: Option<&SequenceId>) -> Result<Bytes> {
        let mut data = Vec::new();
        match (id, self.dtype) {
            (None, DType::String) => strings::push(&mut data, b"")?,
            (None, _) => data.resize(self.dtype.size(), 0),
            (Some(SequenceId::Text(text)), DType::String) => {
                strings::push(&mut data, text.as_bytes())?
            }
            (Some(&SequenceId::Number(number)), dtype) if number <= largest(dtype) => {
                data.extend(&number.to_le_bytes()[..dtype.size()]);
            }
            (Some(id), dtype) => {
                return Err(failure!(
                    InvalidArgument,
                    "the sequence_id {id} does not fit the model's control {}, which is {}",
                    Quoted(&self.name),
                    datatype::name(dtype)
                ));
            }
        }
        Ok(data.into())
    }
}

/// The largest numeric id that `dtype` holds. Ids start at 1, so text holds none.
fn largest(dtype: DType) -> u64 {
    match dtype {
        DType::U64 => u64::MAX,
        DType::I64 => i64::MAX as u64,
        DType::U32 => u32::MAX.into(),
        DType::I32 => i32::MAX as u64,
        _ => 0,
    }
}

/// Triton leaves a state without `initial_state` undefined. Zeros show no other sequence's data.
fn initial_state(state: &State, is_batched: bool, folder: &ModelFolder) -> Result<NamedTensor> {
    require!(state.initial_state.len() <= 1, "it has more than one initial_state");
    let initial = state.initial_state.first();
    if let Some(initial) = initial {
        require!(initial.data_type == state.data_type, "its initial_state has another data_type");
        let fits = |(&size, &wanted): (&i64, &i64)| size >= 0 && (size == wanted || wanted == ANY);
        require!(
            initial.dims.len() == state.dims.len()
                && initial.dims.iter().zip(&state.dims).all(fits),
            "its initial_state needs fixed dims that fit {:?}, not {:?}",
            state.dims,
            initial.dims
        );
    }
    // The absolute value starts each open axis at 1.
    let dims = initial.map_or(&state.dims, |i| &i.dims).iter().map(|n| n.unsigned_abs() as usize);
    let shape = is_batched.then_some(1).into_iter().chain(dims).collect();
    let dtype = datatype::from_config(state.data_type())?;
    let mut tensor = NamedTensor::zeros(state.input_name.clone(), dtype, shape)?;
    if let Some(StateData::DataFile(file)) = initial.and_then(|i| i.state_data.as_ref()) {
        folder.fill_from_file(&mut tensor, "initial_state", file)?;
    }
    Ok(tensor)
}
