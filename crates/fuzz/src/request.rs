//! Bodies of requests, sent to a server in this process. None may be taken for the server's own fault.
//!
//! The first byte picks the route. The next two give the length of the JSON before binary tensors, or
//! with the top bit set leave that header out.

use std::sync::{Arc, LazyLock, mpsc};
use std::{fs, thread};

use bytes::Bytes;
use despina_endpoints::{Address, Listeners};
use despina_serving::{Server, Settings, Source};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Runtime};

const GRPC: &str = "/inference.GRPCInferenceService/";
const ROUTES: [&str; 15] = [
    "/v2/models/m/infer",
    "/v2/models/m/generate",
    "/v2/models/m/generate_stream",
    "/v1/embeddings",
    "/v2/repository/index",
    "/v2/repository/models/m/load",
    "/v2/trace/setting",
    "/v2/logging",
    "/v2/systemsharedmemory/region/r/register",
    "ModelInfer",
    "ModelStreamInfer",
    "RepositoryModelLoad",
    "TraceSetting",
    "ModelStatistics",
    "ModelConfig",
];
const TYPES: [&str; 6] = ["FP32", "INT64", "STRING", "BOOL", "UINT8", "FP16"];

struct Clients {
    runtime: Runtime,
    /// For HTTP, and for gRPC.
    senders: [SendRequest<Full<Bytes>>; 2],
}

/// Loads are read and then refused, and shared memory is off, so no input reaches the machine.
static CLIENTS: LazyLock<Clients> = LazyLock::new(|| {
    let repository = tempfile::tempdir().unwrap();
    let mut config = String::from("backend: 'identity' max_batch_size: 4 dynamic_batching {}");
    for (n, name) in TYPES.iter().enumerate() {
        let tensor = format!("data_type: TYPE_{name} dims: -1");
        config += &format!(" input {{ name: 'INPUT{n}' {tensor} optional: true }}");
        config += &format!(" output {{ name: 'OUTPUT{n}' {tensor} }}");
    }
    fs::create_dir(repository.path().join("m")).unwrap();
    fs::write(repository.path().join("m/config.pbtxt"), config).unwrap();
    let source = Source::Repositories(vec![repository.path().to_owned()]);
    let server = Arc::new(Server::start(Settings::new(source)).unwrap());

    let mut settings = despina_endpoints::Settings { metrics: None, ..<_>::default() };
    let any_port = || Some(Address { host: "127.0.0.1".into(), port: 0 });
    (settings.http.address, settings.grpc.address) = (any_port(), any_port());
    let listeners = Listeners::bind(settings).unwrap();
    let (addresses, (sender, has_started)) = (listeners.addresses(), mpsc::channel());
    thread::spawn(move || {
        let _repository = repository;
        listeners.serve(server, || sender.send(()).unwrap()).unwrap();
        // It has taken a signal that was meant for the whole process.
        std::process::exit(130);
    });
    has_started.recv().unwrap();

    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let senders = addresses.map(|address| {
        runtime.block_on(async {
            let stream = TcpStream::connect(address.unwrap()).await.unwrap();
            stream.set_nodelay(true).unwrap();
            let (sender, connection) =
                handshake(TokioExecutor::new(), TokioIo::new(stream)).await.unwrap();
            tokio::spawn(connection);
            sender
        })
    });
    Clients { runtime, senders }
});

pub fn run(input: &[u8]) -> bool {
    let [route, low, high, body @ ..] = input else { return false };
    let route = ROUTES[usize::from(*route) % ROUTES.len()];
    let is_grpc = !route.starts_with('/');
    let mut request =
        Request::post(format!("http://localhost{}{route}", ["", GRPC][is_grpc as usize]));
    let mut body = body.to_vec();
    if is_grpc {
        request = request.header("content-type", "application/grpc");
        // One whole message, unless the input is to do its own framing.
        if *high >= 0x80 {
            body = [&[0][..], &(body.len() as u32).to_be_bytes(), &body].concat();
        }
    } else if *high < 0x80 {
        let length = u16::from_le_bytes([*low, *high]);
        request = request.header("inference-header-content-length", length);
    } else if *low == b'z' {
        request = request.header("content-encoding", "deflate");
    }
    let Clients { runtime, senders } = &*CLIENTS;
    runtime.block_on(async {
        let request = request.body(Full::from(body)).unwrap();
        let reply = senders[usize::from(is_grpc)].clone().send_request(request).await.unwrap();
        let (head, body) = reply.into_parts();
        let is_refused = head.headers.contains_key("grpc-status") || !head.status.is_success();
        // A refusal may cut the stream off.
        let text = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
        assert_ne!(head.status, StatusCode::INTERNAL_SERVER_ERROR, "{text:?}");
        if is_refused && !is_grpc {
            assert!(
                text.is_empty() || text.starts_with(b"{\"error\"") || text.starts_with(b"data: ")
            );
        }
        !is_refused
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seed = |route: &str, json_length: u16, body: &[u8]| {
        let route = ROUTES.iter().position(|known| known.ends_with(route)).unwrap() as u8;
        [&[route][..], &json_length.to_le_bytes(), body].concat()
    };
    let plain = |route, body: &str| seed(route, 0x8000, body.as_bytes());
    let inputs = r#"{"id":"é","parameters":{"priority":1,"timeout":9000000,"k":"v"},"inputs":[
        {"name":"INPUT0","datatype":"FP32","shape":[1,3],"data":[[1.5e3,NaN,-Infinity]]},
        {"name":"INPUT1","datatype":"INT64","shape":[1,2],"data":[-1,2]},
        {"name":"INPUT2","datatype":"BYTES","shape":[1,1],"data":["\u00e9\n"]},
        {"name":"INPUT3","datatype":"BOOL","shape":[1,1],"data":[true]}],
        "outputs":[{"name":"OUTPUT0","parameters":{"classification":2}},{"name":"OUTPUT2"}]}"#;
    let binary = r#"{"inputs":[{"name":"INPUT2","datatype":"BYTES","shape":[1,1],
        "parameters":{"binary_data_size":6}}],
        "outputs":[{"name":"OUTPUT2","parameters":{"binary_data":true}}]}"#;
    let flat = r#"{"INPUT0":[1,2],"INPUT1":3,"INPUT2":"a","INPUT3":false,"parameters":{"t":0.5}}"#;
    let raw = "\n\x01m*\x12\n\x06INPUT0\x12\x04FP32\x1a\x02\x01\x012\t\n\x07OUTPUT0:\x04abcd";
    let typed = "\n\x01m*\x19\n\x06INPUT1\x12\x05INT64\x1a\x02\x01\x02*\x04\x1a\x02\x05\x06";
    vec![
        plain("/infer", inputs),
        seed("/infer", binary.len() as u16, &[binary.as_bytes(), b"\x02\0\0\0hi"].concat()),
        plain("/generate", flat),
        plain("/generate_stream", flat),
        plain("/embeddings", r#"{"model":"m","input":["a","b"],"encoding_format":"base64"}"#),
        plain("/index", r#"{"ready":true}"#),
        plain("/load", r#"{"parameters":{"config":"{}","file:1/model.onnx":"YWJj"}}"#),
        plain("/setting", r#"{"trace_level":["OFF"],"trace_rate":"5","trace_count":null}"#),
        plain("/logging", r#"{"log_info":false,"log_format":"ISO8601"}"#),
        plain("/register", r#"{"key":"/k","offset":0,"byte_size":8}"#),
        plain("ModelInfer", raw),
        plain("ModelInfer", typed),
        plain("ModelStreamInfer", raw),
        plain("ModelConfig", "\n\x01m\x12\x011"),
    ]
}
