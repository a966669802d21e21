//! Choosing a back end by URL.

use crate::{Builder, Error, Memory, Result, Store};

impl Store {
    /// Opens the store that a URL names, with default settings: `memory`,
    /// `sqlite:PATH` or `postgres://USER:PASSWORD@HOST/DATABASE`.
    pub async fn open(url: &str) -> Result<Self> {
        Self::builder().open(url).await
    }

    /// Opens a store in a SQLite file, which is created if need be.
    #[cfg(feature = "sqlite")]
    pub async fn sqlite(path: impl AsRef<std::path::Path>) -> Result<Self> {
        Ok(Self::new(crate::Sqlite::open(path).await?))
    }
}

impl Builder {
    /// Like [`Store::open`], with these settings.
    pub async fn open(self, url: &str) -> Result<Store> {
        // No message quotes the URL, which may hold a password.
        let invalid = |why: &str| Err(Error::Invalid(why.into()));
        let (scheme, rest) = url.split_once(':').unwrap_or((url, ""));
        match (scheme, rest.strip_prefix("//").unwrap_or(rest)) {
            ("memory", "") => Ok(self.build(Memory::new())),
            ("sqlite", "" | ":memory:") => invalid("a `sqlite:` store needs the path of a file"),
            #[cfg(feature = "sqlite")]
            ("sqlite", path) => Ok(self.build(crate::Sqlite::open(path).await?)),
            #[cfg(not(feature = "sqlite"))]
            ("sqlite", _) => invalid("this program lacks the `sqlite` feature of tieline-store"),
            #[cfg(feature = "postgres")]
            ("postgres" | "postgresql", _) => Ok(self.build(crate::Postgres::connect(url).await?)),
            #[cfg(not(feature = "postgres"))]
            ("postgres" | "postgresql", _) => {
                invalid("this program lacks the `postgres` feature of tieline-store")
            }
            _ => invalid("a store's URL is `memory`, `sqlite:PATH` or `postgres://HOST/DATABASE`"),
        }
    }
}
