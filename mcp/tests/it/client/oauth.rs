use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::try_join_all;
use serde_json::json;
use tieline_http::{ClientOptions, Redirects, Url};
use tieline_mcp::client::oauth::{FileStore, Loopback, OAuth, OAuthError};
use tieline_mcp::{Client, Limits};

use super::http::modern;
use super::site::{Site, json, status, with};

/// A server and its issuer. Only the token numbered by the counter is valid.
async fn guarded() -> (Site, Arc<AtomicUsize>) {
    let valid = Arc::new(AtomicUsize::new(0));
    let number = valid.clone();
    let site = Site::new(move |seen| {
        let (origin, form) = (&seen.origin, seen.form());
        let issuer = format!("{origin}/org/");
        let token = format!("Bearer access-{}", number.load(Ordering::SeqCst));
        match &*seen.what {
            "GET /.well-known/oauth-protected-resource" => {
                json(200, json!({ "resource": origin, "authorization_servers": [issuer], "scopes_supported": ["read"] }))
            }
            "GET /.well-known/oauth-authorization-server/org" => json(200, json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
            })),
            "POST /register" => json(201, json!({ "client_id": "c1" })),
            "GET /authorize" => {
                let outcome = if form["scope"].contains("admin") { "error=access_denied" } else { "code=c0de" };
                with(status(302), "location", &format!("{}?{outcome}&state={}", form["redirect_uri"], form["state"]))
            }
            "POST /token" => {
                number.store(seen.nth, Ordering::SeqCst);
                json(200, json!({ "access_token": format!("access-{}", seen.nth), "refresh_token": format!("refresh-{}", seen.nth) }))
            }
            _ if seen.header("authorization") != Some(&token) => with(status(401), "www-authenticate", "Bearer"),
            "tools/call" if seen.body["params"]["name"] == "wipe" => {
                with(status(403), "www-authenticate", r#"Bearer error="insufficient_scope", scope="admin""#)
            }
            _ => modern(seen),
        }
    })
    .await;
    (site, valid)
}

/// A person whose browser follows the redirect after `delay`.
fn person(delay: Duration) -> OAuth {
    OAuth::sign_in(Loopback::new(async move |url: Url| {
        tokio::time::sleep(delay).await;
        let browser = ClientOptions::new().redirects(Redirects::Any).build()?;
        browser
            .send(browser.get(url))
            .await?
            .error_for_status()
            .await?;
        Ok(())
    }))
}

#[tokio::test]
async fn identifiers_keep_their_spelling_and_concurrent_calls_share_one_refresh() {
    let (site, valid) = guarded().await;
    let client = Client::builder()
        .oauth(person(Duration::ZERO))
        .connect(&site.url)
        .await
        .unwrap();
    client.list_tools().await.unwrap();
    valid.store(99, Ordering::SeqCst);
    try_join_all((0..16).map(|_| client.call_tool("a", ())))
        .await
        .unwrap();

    let forms: Vec<_> = [site.seen("GET /authorize"), site.seen("POST /token")]
        .concat()
        .iter()
        .map(|it| it.form())
        .collect();
    assert_eq!(forms.len(), 3);
    assert!(
        forms.iter().all(|form| form["resource"] == site.url),
        "{forms:?}"
    );
    assert_eq!(forms[2]["refresh_token"], "refresh-0");
}

#[tokio::test]
async fn the_resource_can_be_left_out_of_a_refresh() {
    let (site, valid) = guarded().await;
    let oauth = person(Duration::ZERO).omit_resource_on_refresh();
    let client = Client::builder()
        .oauth(oauth)
        .connect(&site.url)
        .await
        .unwrap();
    valid.store(99, Ordering::SeqCst);
    client.ping().await.unwrap();
    let has_resource = site
        .seen("POST /token")
        .iter()
        .map(|it| it.form().contains_key("resource"))
        .collect::<Vec<_>>();
    assert_eq!(has_resource, [true, false]);
}

#[tokio::test]
async fn a_stored_token_spares_the_next_client_a_sign_in() {
    let ((site, _), folder) = (guarded().await, tempfile::tempdir().unwrap());
    for _ in 0..2 {
        let builder =
            Client::builder().oauth(person(Duration::ZERO).store(FileStore::new(folder.path())));
        let client = builder.connect(&site.url).await.unwrap();
        assert!(!format!("{builder:?} {client:?}").contains("access-"));
    }
    assert_eq!(
        (
            site.seen("GET /authorize").len(),
            site.seen("POST /register").len()
        ),
        (1, 1)
    );
    #[cfg(unix)]
    for file in folder
        .path()
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().metadata().unwrap())
    {
        use std::os::unix::fs::PermissionsExt;
        assert!(file.len() == 0 || file.permissions().mode() & 0o077 == 0);
    }
}

#[tokio::test]
async fn a_refused_step_up_fails_that_call_alone_and_the_persons_time_does_not_count() {
    let (site, _) = guarded().await;
    let limits = Limits::default().call_timeout(Some(Duration::from_secs(3)));
    let builder = Client::builder()
        .limits(limits)
        .oauth(person(Duration::from_millis(3200)));
    let client = builder.connect(&site.url).await.unwrap();
    let error = client.call_tool("wipe", ()).await.unwrap_err();
    assert_eq!(
        error.cause::<OAuthError>().and_then(OAuthError::code),
        Some("access_denied"),
        "{error}"
    );
    assert_eq!(site.seen("GET /authorize")[1].form()["scope"], "read admin");
    client.call_tool("a", ()).timeout(None).await.unwrap();
}
