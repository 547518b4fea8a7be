//! Text in, vectors out: what sentence-transformers does before and after a model's network.
//!
//! A door has an [`Embedder`] turn a call's texts into [`Group`]s, and submits each to the model as
//! an ordinary request.

mod files;
mod head;
mod network;
mod pooling;
mod recipe;
mod tokenizer;

use std::sync::Arc;

use tokenizers::Encoding;

use crate::backend::Loading;
use crate::config::ModelConfig;
use crate::context::{Context, Member};
use crate::model::only_response;
use crate::responder::Origin;
use crate::trace::TraceContext;
use crate::{Model, Quoted, Request, Response, Result, Signature, Ticket, failure, require};
use files::Files;
use head::Head;
use network::Network;
use tokenizer::Tokenizer;

/// In one call, for a door to enforce as it reads. It is OpenAI's limit, to which its clients keep.
pub const MAX_TEXTS: usize = 2048;
/// In one call, after truncation.
pub const MAX_TOKENS: usize = MAX_TEXTS * 512;

/// Makes the embeddings of one version of one model.
pub struct Embedder {
    tokenizer: Tokenizer,
    network: Network,
    head: Head,
    concurrency: usize,
    context: Arc<Context>,
}

/// Texts of about one length, which go to the model as one request.
pub struct Group {
    embedder: Arc<Embedder>,
    /// Each with its position in the call. The longest is first.
    texts: Vec<(usize, Encoding)>,
    dimensions: Option<usize>,
    /// Only a call's first group can be refused because the server is stopping, or be traced.
    is_first: bool,
    /// Keeps a server that is stopping from ending between two groups of one call.
    _under_way: Member,
}

/// The embedding of the text at `index` in its call.
pub struct Vector {
    pub index: usize,
    pub values: Vec<f32>,
}

/// The error says why the model makes no embeddings. It takes tensors all the same.
pub(crate) fn load(loading: &mut Loading, signature: &Signature) -> Result<Arc<Embedder>> {
    let files = Files::of(loading)?;
    // A classifier has a tokenizer too, and is not worth a warning.
    let network = Network::find(&loading.config, signature)?;
    let embedder = Embedder::read(&files, network, loading)
        .inspect_err(|error| loading.warn(format!("it makes no embeddings: {error}")))?;
    let name = Quoted(&loading.config.name);
    log::info!("model {name} makes embeddings: {}", embedder.describe());
    Ok(Arc::new(embedder))
}

impl Embedder {
    fn read(files: &Files, network: Network, loading: &Loading) -> Result<Self> {
        let (text, head) = recipe::read(files, &network)?;
        let tokenizer = Tokenizer::read(files, text, network.fixed_length())?;
        let context = Arc::clone(&loading.context);
        let concurrency = concurrency(&loading.config, context.settings.limits.queued_requests);
        Ok(Self { tokenizer, network, head, concurrency, context })
    }

    /// What is done to a text, and which file says so.
    pub fn describe(&self) -> String {
        format!("{}; {}", self.head, self.tokenizer)
    }

    /// How many groups of one call to keep under way: enough to keep the model busy, and no more
    /// than its queue holds.
    pub fn concurrency(&self) -> usize {
        self.concurrency
    }

    /// Tokenises, which may take a while. With `dimensions`, the vectors will be cut to that many.
    pub fn prepare(
        self: &Arc<Self>,
        texts: &[String],
        dimensions: Option<usize>,
    ) -> Result<Vec<Group>> {
        let (mut encodings, mut tokens) = (Vec::new(), 0);
        for (index, text) in texts.iter().enumerate() {
            let encoding = self.tokenizer.encode(text)?;
            require!(!encoding.is_empty(), "text {index} has no tokens, so it has no embedding");
            tokens += encoding.len();
            require!(tokens <= MAX_TOKENS, "a call may have at most {MAX_TOKENS} tokens");
            encodings.push((index, encoding));
        }
        encodings.sort_by_key(|(_, encoding)| std::cmp::Reverse(encoding.len()));
        let mut groups: Vec<Group> = Vec::new();
        for text in encodings {
            let has_room = |group: &&mut Group| {
                self.network.can_join(group.texts.len(), group.longest(), text.1.len())
            };
            match groups.last_mut().filter(has_room) {
                Some(group) => group.texts.push(text),
                None => groups.push(Group {
                    embedder: Arc::clone(self),
                    texts: vec![text],
                    dimensions,
                    is_first: groups.is_empty(),
                    _under_way: self.context.requests.enter(),
                }),
            }
        }
        Ok(groups)
    }
}

impl Group {
    /// Without the padding.
    pub fn tokens(&self) -> usize {
        self.texts.iter().map(|(_, encoding)| encoding.len()).sum()
    }

    fn longest(&self) -> usize {
        self.texts[0].1.len()
    }

    /// As [`Model::infer`], on the model whose embedder made the group. A call's groups go in order.
    pub fn submit(
        self,
        model: &Model,
        trace_context: Option<TraceContext>,
        reply: impl FnOnce(Result<Vec<Vector>>) + Send + 'static,
    ) -> Result<Ticket> {
        let Embedder { network, tokenizer, .. } = &*self.embedder;
        let encodings: Vec<_> = self.texts.iter().map(|(_, encoding)| encoding).collect();
        let request = Request {
            inputs: network.inputs(&encodings, tokenizer)?,
            outputs: vec![network.output().to_owned()],
            trace_context,
            continues_a_call: !self.is_first,
            ..Request::default()
        };
        let is_first = self.is_first;
        let reply = move |made: Result<Response>| reply(made.and_then(|made| self.vectors(&made)));
        if is_first {
            return model.infer(request, reply);
        }
        let ticket = Ticket::default();
        model.submit(request, Origin::Model, ticket.flag(), Box::new(only_response(reply)))?;
        Ok(ticket)
    }

    fn vectors(&self, response: &Response) -> Result<Vec<Vector>> {
        let Embedder { network, tokenizer, head, .. } = &*self.embedder;
        let vector = |(row, (index, encoding)): (usize, &(usize, Encoding))| {
            let (numbers, width) = network.row(response, row, encoding.len())?;
            let values = head.apply(numbers, width, tokenizer.prompt_tokens(), self.dimensions)?;
            if !values.iter().all(|value| value.is_finite()) {
                return Err(failure!(Internal, "the model gave NaN or infinity for text {index}"));
            }
            Ok(Vector { index: *index, values })
        };
        self.texts.iter().enumerate().map(vector).collect()
    }
}

fn concurrency(config: &ModelConfig, queue_limit: usize) -> usize {
    let instances: usize = config.instance_group.iter().map(|group| group.count as usize).sum();
    let policy = config.dynamic_batching().and_then(|batching| {
        let own = batching.priority_queue_policy.get(&batching.default_priority_level);
        own.or(batching.default_queue_policy.as_ref())
    });
    let size = policy.map(|policy| policy.max_queue_size as usize).filter(|&size| size > 0);
    (instances.max(1) + 1).min(size.unwrap_or(usize::MAX)).min(queue_limit).max(1)
}
