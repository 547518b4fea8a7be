//! `TRTSERVER_InferenceResponse`: a header and the program's buffers, or a failure.

use std::ffi::c_void;

use despina_serving::{Class, NamedTensor, Quoted, failure};

use crate::allocator::{Buffer, Destination};
use crate::boundary::{Out, export};
use crate::failure::{Result, bail};
use crate::handle::{self, Handle, New, Object};
use crate::message::Protobuf;
use crate::message::schema::InferResponseHeader;
use crate::message::schema::infer_response_header::{Output, output};
use crate::provider::Question;

pub struct Response(pub Result<Answer>);

impl Object for Response {
    const NAME: &str = "TRTSERVER_InferenceResponse";
}

pub struct Answer {
    header: InferResponseHeader,
    /// One for each output of the header.
    buffers: Vec<Buffer>,
}

impl Answer {
    pub fn new(question: &Question, made: &[NamedTensor], to: &Destination) -> Result<Self> {
        let Question { model, header: asked, .. } = question;
        let batch_axes = usize::from(model.signature().max_batch_size > 0);
        let (mut outputs, mut buffers) = (Vec::new(), Vec::new());
        for tensor in made {
            // The core gives every output to a request that names none. This interface gives none.
            let Some(wanted) = asked.output.iter().find(|wanted| wanted.name == tensor.name) else {
                continue;
            };
            let mut output = Output { name: tensor.name.clone(), ..Output::default() };
            if let Some(classes) = wanted.cls {
                let ranked = model.classify(tensor, classes.count as usize)?;
                output.batch_classes = ranked.into_iter().map(ranking).collect();
                buffers.push(to.fill(&tensor.name, &[])?);
            } else {
                let dims = tensor.shape.iter().skip(batch_axes).map(|&size| size as i64).collect();
                output.raw = Some(output::Raw { dims, batch_byte_size: tensor.data.len() as u64 });
                buffers.push(to.fill(&tensor.name, &tensor.data)?);
            }
            outputs.push(output);
        }
        let header = InferResponseHeader {
            id: asked.id,
            model_name: model.name().to_owned(),
            model_version: model.version() as i64,
            batch_size: asked.batch_size,
            output: outputs,
        };
        Ok(Self { header, buffers })
    }

    fn data(&self, name: &str) -> Result<&Buffer> {
        let mut outputs = self.header.output.iter().zip(&self.buffers);
        match (outputs.find(|(output, _)| output.name == name), Quoted(name)) {
            (Some((output, buffer)), _) if output.raw.is_some() => Ok(buffer),
            (Some(_), name) => {
                bail!(Unavailable, "output {name} is a classification, which is in the header")
            }
            (None, name) => bail!(Unavailable, "the response has no output {name}"),
        }
    }
}

fn ranking(classes: Vec<Class>) -> output::Classes {
    let class = |Class { index, value, label, .. }| output::Class {
        idx: index as i32,
        value: value as f32,
        label,
    };
    output::Classes { cls: classes.into_iter().map(class).collect() }
}

impl Response {
    fn answer(&self) -> Result<&Answer> {
        self.0.as_ref().map_err(Clone::clone)
    }
}

export! {
    fn TRTSERVER_InferenceResponseStatus(response: Handle<Response>) {
        response.answer().map(drop)
    }

    fn TRTSERVER_InferenceResponseHeader(response: Handle<Response>, header: New<Protobuf>) {
        header.give(Protobuf::new(&response.answer()?.header))
    }

    fn TRTSERVER_InferenceResponseOutputData(
        response: Handle<Response>, name: String, base: Out<*mut c_void>, byte_size: Out<usize>,
        memory_type: Out<i32>, memory_type_id: Out<i64>,
    ) {
        let failed = |cause| failure!(Unavailable, "the request failed, and has no output: {cause}");
        let buffer = response.answer().map_err(failed)?.data(&name)?;
        base.set(buffer.base.as_ptr())?;
        byte_size.set(buffer.size)?;
        memory_type.set(buffer.memory_type)?;
        memory_type_id.set(buffer.memory_type_id)
    }

    fn TRTSERVER_InferenceResponseDelete(response: Option<Handle<Response>>) {
        handle::delete(response)
    }
}
