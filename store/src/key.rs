use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

/// The name of a record: what kind of thing it is, whose it is, and which one.
///
/// The same id under another owner is another record. Clones are cheap.
#[derive(Clone, PartialEq, Eq)]
pub struct Key {
    hash: u64,
    owner_at: u32,
    id_at: u32,
    text: Arc<str>,
}

impl Key {
    /// The most bytes that the three parts may have together. A longer key
    /// names no record, and creating one is refused.
    pub const MAX_LEN: usize = 1024;

    /// A key from any three strings.
    pub fn new(kind: &str, owner: &str, id: &str) -> Self {
        Self {
            hash: hash((kind, owner, id)),
            owner_at: kind.len() as u32,
            id_at: (kind.len() + owner.len()) as u32,
            text: [kind, owner, id].concat().into(),
        }
    }

    /// What kind of thing the record is, such as `a2a.task`.
    pub fn kind(&self) -> &str {
        &self.text[..self.owner_at as usize]
    }

    /// Whose record it is.
    pub fn owner(&self) -> &str {
        &self.text[self.owner_at as usize..self.id_at as usize]
    }

    /// Which of the owner's records it is.
    pub fn id(&self) -> &str {
        &self.text[self.id_at as usize..]
    }

    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn hash_code(&self) -> u64 {
        self.hash
    }
}

/// Hashes with a seed chosen per process, since peers choose much of what is hashed.
pub(crate) fn hash(value: impl Hash) -> u64 {
    static SEED: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    SEED.hash_one(value)
}

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key{:?}", (self.kind(), self.owner(), self.id()))
    }
}
