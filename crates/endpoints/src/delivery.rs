//! What is left to do with a model's response before a protocol writes it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use despina_serving::{Code, Error, Model, Quoted, Response, Result};

use crate::shared_memory::Window;
use crate::stamps::Departure;

/// It holds the model only for its labels, so that a waiting request does not keep it loaded.
pub(crate) struct Delivery {
    pub model_name: String,
    pub model_version: u64,
    /// The client's name for the request, which may be empty.
    pub id: String,
    /// For the outputs that are not simply sent.
    pub treatments: BTreeMap<String, Treatment>,
    /// For a traced request, once its response has come.
    pub _departure: Option<Departure>,
}

pub(crate) enum Treatment {
    /// Only so many of the highest values are sent, as text.
    Classes(Arc<Model>, usize),
    Shared(Window),
}

impl Delivery {
    /// Classifies outputs, and moves them to shared memory, as the request asked.
    pub fn treat(&self, mut response: Response) -> Result<Response> {
        for output in &mut response.outputs {
            match self.treatments.get(&output.name) {
                Some(Treatment::Classes(model, count)) => {
                    *output = model.classes_as_text(output, *count)?;
                }
                Some(Treatment::Shared(window)) => {
                    let place = format_args!("output {}", Quoted(&output.name));
                    window.write(&output.data).map_err(|error| error.at(place))?;
                    output.data = Bytes::new();
                }
                None => {}
            }
        }
        Ok(response)
    }

    pub fn is_shared(&self, output: &str) -> bool {
        matches!(self.treatments.get(output), Some(Treatment::Shared(_)))
    }

    /// Says which request failed validation, if the client gave it a name.
    pub fn attribute(&self, mut error: Error) -> Error {
        if error.code == Code::InvalidArgument && !self.id.is_empty() {
            let id = self.id[..self.id.floor_char_boundary(200)].escape_debug();
            error.message = format!("[request id: {id}] {}", error.message);
        }
        error
    }
}
