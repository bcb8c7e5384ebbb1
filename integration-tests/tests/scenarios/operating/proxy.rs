//! Pitot behind nginx, with nothing but `proxy_pass`.

use pitot_integration_tests::{Answer, Api, Nginx, Pitot};
use reqwest::Method;
use serde_json::json;

#[tokio::test]
async fn a_binary_cloud_event_with_text_goes_in_through_nginx_and_comes_out_of_the_stream() {
    let pitot = Pitot::builder().start().await;
    let nginx = Nginx::before(pitot.url()).await;
    let proxied = Api::at(&nginx.url());
    let mut stream = proxied.stream(None).await;

    let mut request = proxied.request(Method::POST, "/api/v1/events").header("content-type", "text/plain");
    for (name, value) in [("specversion", "1.0"), ("id", "1"), ("source", "shop"), ("type", "t"), ("subject", "orders")]
    {
        request = request.header(format!("ce-{name}"), value);
    }
    Answer::to(request.body("all 3 files are there")).await.success();

    assert_eq!(stream.next_event().await.data["data"]["extra"], json!({"data": "all 3 files are there"}));
}
