//! How a card tells callers to authenticate.

use std::collections::BTreeMap;

/// OAuth scopes, each with its explanation.
pub type Scopes = BTreeMap<String, String>;

message! {
    /// A list of strings.
    pub struct StringList {}
    defaulted {
        /// The strings.
        list: Vec<String> = 1,
    }
}

message! {
    /// Schemes that a caller must satisfy together.
    pub struct SecurityRequirement {}
    defaulted {
        /// The scopes needed, by the name of a scheme.
        schemes: BTreeMap<String, StringList> = 1,
    }
}

impl SecurityRequirement {
    /// Requires one scheme.
    pub fn of(name: &str, scopes: &[&str]) -> Self {
        let scopes: Vec<_> = scopes.iter().map(|&scope| scope.to_owned()).collect();
        Self::new().schemes([(name.to_owned(), StringList::new().list(scopes))])
    }
}

oneof! {
    /// A way to authenticate.
    pub enum SecurityScheme {
        /// A key in a header, query or cookie.
        ApiKey(ApiKeySecurityScheme) = 1 as "apiKeySecurityScheme" or "api_key_security_scheme",
        /// An `Authorization` header.
        Http(HttpAuthSecurityScheme) = 2 as "httpAuthSecurityScheme" or "http_auth_security_scheme",
        /// OAuth 2.0.
        OAuth2(OAuth2SecurityScheme) = 3 as "oauth2SecurityScheme" or "oauth2_security_scheme",
        /// OpenID Connect.
        OpenIdConnect(OpenIdConnectSecurityScheme) = 4 as "openIdConnectSecurityScheme" or "open_id_connect_security_scheme",
        /// A client certificate.
        MutualTls(MutualTlsSecurityScheme) = 5 as "mtlsSecurityScheme" or "mtls_security_scheme",
    }
}

message! {
    /// Authentication by a key.
    #[derive(Default)]
    pub struct ApiKeySecurityScheme {
        /// `header`, `query` or `cookie`.
        location: String = 2,
        /// The name that it goes under there.
        name: String = 3,
    }
    optional {
        /// An explanation for people.
        description: String = 1,
    }
}

message! {
    /// Authentication by an `Authorization` header.
    #[derive(Default)]
    pub struct HttpAuthSecurityScheme {
        /// The HTTP scheme, such as `Bearer`.
        scheme: String = 2,
    }
    optional {
        /// An explanation for people.
        description: String = 1,
        /// What a bearer token looks like, such as `JWT`.
        bearer_format: String = 3 or "bearer_format",
    }
}

message! {
    /// Authentication by OAuth 2.0.
    #[derive(Default)]
    pub struct OAuth2SecurityScheme {
        /// How to get a token.
        flows: OAuthFlows = 2,
    }
    optional {
        /// An explanation for people.
        description: String = 1,
        /// The authorization server's RFC 8414 document.
        oauth2_metadata_url: String = 3 or "oauth2_metadata_url",
    }
}

message! {
    /// Authentication by OpenID Connect.
    #[derive(Default)]
    pub struct OpenIdConnectSecurityScheme {
        /// The provider's discovery document.
        open_id_connect_url: String = 2 or "open_id_connect_url",
    }
    optional {
        /// An explanation for people.
        description: String = 1,
    }
}

message! {
    /// Authentication by a client certificate.
    pub struct MutualTlsSecurityScheme {}
    optional {
        /// An explanation for people.
        description: String = 1,
    }
}

oneof! {
    /// How to get an OAuth token.
    pub enum OAuthFlows {
        /// A person signs in through a browser.
        AuthorizationCode(AuthorizationCodeOAuthFlow) = 1 as "authorizationCode" or "authorization_code",
        /// A program signs in as itself.
        ClientCredentials(ClientCredentialsOAuthFlow) = 2 as "clientCredentials" or "client_credentials",
        /// The token comes back in a redirect. The protocol deprecates this.
        Implicit(ImplicitOAuthFlow) = 3 as "implicit",
        /// A program sends a person's password. The protocol deprecates this.
        Password(PasswordOAuthFlow) = 4 as "password",
        /// A person signs in on another device.
        DeviceCode(DeviceCodeOAuthFlow) = 5 as "deviceCode" or "device_code",
    }
}

message! {
    /// The endpoints of the authorization code flow.
    #[derive(Default)]
    pub struct AuthorizationCodeOAuthFlow {
        /// Where a person signs in.
        authorization_url: String = 1 or "authorization_url",
        /// Where the code becomes a token.
        token_url: String = 2 or "token_url",
        /// The scopes on offer.
        scopes: Scopes = 4,
    }
    optional {
        /// Where a token is renewed.
        refresh_url: String = 3 or "refresh_url",
    }
    defaulted {
        /// The client must use PKCE.
        pkce_required: bool = 5 or "pkce_required",
    }
}

message! {
    /// The endpoints of the client credentials flow.
    #[derive(Default)]
    pub struct ClientCredentialsOAuthFlow {
        /// Where credentials become a token.
        token_url: String = 1 or "token_url",
        /// The scopes on offer.
        scopes: Scopes = 3,
    }
    optional {
        /// Where a token is renewed.
        refresh_url: String = 2 or "refresh_url",
    }
}

message! {
    /// The endpoints of the implicit flow.
    pub struct ImplicitOAuthFlow {}
    optional {
        /// Where a person signs in.
        authorization_url: String = 1 or "authorization_url",
        /// Where a token is renewed.
        refresh_url: String = 2 or "refresh_url",
    }
    defaulted {
        /// The scopes on offer.
        scopes: Scopes = 3,
    }
}

message! {
    /// The endpoints of the password flow.
    pub struct PasswordOAuthFlow {}
    optional {
        /// Where a password becomes a token.
        token_url: String = 1 or "token_url",
        /// Where a token is renewed.
        refresh_url: String = 2 or "refresh_url",
    }
    defaulted {
        /// The scopes on offer.
        scopes: Scopes = 3,
    }
}

message! {
    /// The endpoints of the device code flow.
    #[derive(Default)]
    pub struct DeviceCodeOAuthFlow {
        /// Where the device gets its code.
        device_authorization_url: String = 1 or "device_authorization_url",
        /// Where the code becomes a token.
        token_url: String = 2 or "token_url",
        /// The scopes on offer.
        scopes: Scopes = 4,
    }
    optional {
        /// Where a token is renewed.
        refresh_url: String = 3 or "refresh_url",
    }
}
