//! A page for people. Its script reads `/metrics`, so it shows nothing that the port did not.

use hyper::header::{self, HeaderValue};

use super::reply::{self, Body, Reply};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
                      img-src data:; frame-ancestors 'none'";

pub(super) fn file(path: &str) -> Option<Reply> {
    let (content_type, text) = match path {
        "/" => ("text/html; charset=utf-8", include_str!("index.html")),
        "/status.css" => ("text/css; charset=utf-8", include_str!("status.css")),
        "/status.js" => ("text/javascript; charset=utf-8", include_str!("status.js")),
        _ => return None,
    };
    let mut reply = reply::typed(content_type, Body::whole(text));
    reply.headers_mut().insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    Some(reply)
}
