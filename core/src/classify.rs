//! Classifies input files by their contents, and selects the examination that a set of files requests.

use std::io::Cursor;

use serde::{Deserialize, Serialize};

use crate::PublicKey;
use crate::case::{RootCertificates, Token, is_case, is_leaf_list};
use crate::input::{find_single_module, strip_bom};
use crate::record::{
    KeyError, Ledger, MAX_KEY_BYTES, MAX_RECORD_BYTES, ModuleHash, PublicKeyFile, Receipt, is_key_file, is_receipt_file,
};

/// The identifier octet of an ASN.1 `SEQUENCE`, with which a certificate and a token start.
const ASN1_SEQUENCE: &[u8] = &[0x30];
/// The base64 encoding of the start of a module.
const BASE64_WASM_MAGIC: &str = "AGFzbQ";

/// The intended role of a file, which may still be corrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FileRole {
    /// A file to examine. It is the default for a file with no other role.
    Suspect,
    /// The unmarked release.
    Original,
    /// The owner's secret key.
    SecretKey,
    /// One or more public keys.
    PublicKey,
    /// One receipt.
    Receipt,
    /// Several receipts.
    Ledger,
    /// A case.
    Case,
    /// A ledger's seal.
    Seal,
    /// The leaf hashes of a seal.
    LeafList,
    /// The time-stamp token of a seal.
    Token,
    /// The root certificates of time-stamping authorities.
    Roots,
}

impl FileRole {
    /// Classifies a single file. The result is never [`FileRole::Original`], which depends on the other files.
    pub fn detect(file: &[u8]) -> Self {
        let prefix = &file[..file.len().min(MAX_RECORD_BYTES)];
        let count_occurrences = |needle: &str| memchr::memmem::find_iter(prefix, needle).count();
        let contains = |needle: &str| count_occurrences(needle) > 0;
        let starts_with = |text: &str| strip_bom(prefix).trim_ascii_start().starts_with(text.as_bytes());
        let is_text = memchr::memchr(0, prefix).is_none();
        // A script may quote a key or a certificate, and an archive may contain one.
        let is_small_text =
            is_text && file.len() <= MAX_KEY_BYTES && !contains(BASE64_WASM_MAGIC) && !contains("WebAssembly");
        let may_be_pem_bundle = is_small_text || starts_with("-----BEGIN") || starts_with("#") && !starts_with("#!");
        if is_receipt_file(prefix) || is_text && Ledger::read(prefix).is_ok_and(|ledger| !ledger.is_empty()) {
            let has_several_receipts = count_occurrences("\"layout_key\"") > 1 || prefix.len() < file.len();
            if has_several_receipts { Self::Ledger } else { Self::Receipt }
        } else if is_leaf_list(prefix) {
            Self::LeafList
        } else if starts_with("{") && is_small_text && contains("\"wasmtint_seal\"") {
            Self::Seal
        } else if is_small_text && is_key_file(file) {
            let is_secret = contains("PRIVATE KEY") || matches!(PublicKey::parse(file), Err(KeyError::SecretForPublic));
            if is_secret { Self::SecretKey } else { Self::PublicKey }
        } else if (may_be_pem_bundle || file.starts_with(ASN1_SEQUENCE)) && RootCertificates::parse(file).is_ok() {
            Self::Roots
        } else if file.starts_with(ASN1_SEQUENCE) && Token::parse(file).is_ok() {
            Self::Token
        } else if is_case(Cursor::new(file)) {
            Self::Case
        } else {
            Self::Suspect
        }
    }
}

/// Classifies each file. A file whose hash a receipt records as its original is one, unless it is the only suspect.
pub fn detect_roles(files: &[&[u8]]) -> Vec<FileRole> {
    let mut file_roles: Vec<FileRole> = files.iter().map(|file| FileRole::detect(file)).collect();
    let find_indices =
        |expected: &[FileRole]| Vec::from_iter((0..files.len()).filter(|&index| expected.contains(&file_roles[index])));
    let (suspect_indices, record_indices) =
        (find_indices(&[FileRole::Suspect]), find_indices(&[FileRole::Receipt, FileRole::Ledger]));
    if suspect_indices.len() < 2 || record_indices.is_empty() {
        return file_roles;
    }
    let merged_records = merge_ledgers(record_indices.iter().map(|&index| files[index]));
    let Ok(ledger) = Ledger::read(&merged_records[..]) else { return file_roles };
    let is_recorded_original = |bytes: &[u8]| {
        let hash = ModuleHash::of(bytes);
        ledger.lines.iter().any(|line| line.fields.has_original_hash(hash))
    };
    for index in suspect_indices {
        let file = files[index];
        if is_recorded_original(file) || find_single_module(file).is_ok_and(|module| is_recorded_original(&module)) {
            file_roles[index] = FileRole::Original;
        }
    }
    file_roles
}

/// Concatenates ledgers, and receipts in any JSON layout, into one ledger.
pub fn merge_ledgers<'a>(files: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut merged = Vec::new();
    for file in files {
        let unterminated_line = merged.rsplit(|&byte| byte == b'\n').next().filter(|line| !line.is_empty());
        // A torn last line must be marked as such, or it would count as a corrupt receipt in the middle of the result.
        let terminator = unterminated_line.map(|line| Ledger::read(line).unwrap_or_default().build_line_terminator());
        merged.extend(terminator.unwrap_or_default().bytes());
        match (file.len() <= MAX_RECORD_BYTES).then(|| Receipt::parse(file)) {
            Some(Ok(receipt)) => merged.extend(receipt.to_json().bytes()),
            _ => merged.extend(file),
        }
    }
    merged
}

/// The examination that a set of files requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExaminationTask {
    /// Audit a case.
    Audit,
    /// Test the marks of a ledger, or of several receipts.
    Trace,
    /// Verify the mark of one receipt.
    VerifyReceipt,
    /// Verify or extract a mark with the secret key.
    DetectWithSecretKey,
    /// Compare the suspect's code with the original's.
    Compare,
}

/// Why a set of files does not determine an examination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TaskError {
    /// There is neither a suspect nor a case.
    #[error("there is nothing to examine. Add the suspect, or a case")]
    MissingSuspect,
    /// There is a suspect, but no record, key or original.
    #[error(
        "say which mark to look for: add a receipt or a ledger with the owner's public key, or your own secret key"
    )]
    MissingMark,
    /// There is a public key, but no receipt or ledger.
    #[error("a public key reads no mark by itself. Add the receipt or the ledger that you got from its owner")]
    MissingRecord,
    /// There is a receipt, ledger or case, but no key to authenticate it.
    #[error("anyone can issue a receipt, so say whose you expect: add the owner's public key")]
    MissingPublicKey,
    /// There are several files of a role that allows only one. The value is the role's plural noun.
    #[error("there are several {0}, and only one can be used at a time. Remove the others")]
    DuplicateRole(&'static str),
}

impl ExaminationTask {
    /// Selects the examination for files with `file_roles`. A receipt or ledger takes precedence over a secret key, of
    /// which only the public key is then used.
    ///
    /// # Errors
    ///
    /// Fails if a required role is missing, or if a role that allows only one file has several.
    pub fn select(file_roles: &[FileRole]) -> Result<Self, TaskError> {
        let count_files = |expected: FileRole| file_roles.iter().filter(|&&role| role == expected).count();
        let has_role = |role| count_files(role) > 0;
        let require_unique =
            |role, plural_noun| if count_files(role) > 1 { Err(TaskError::DuplicateRole(plural_noun)) } else { Ok(()) };
        let has_record = has_role(FileRole::Receipt) || has_role(FileRole::Ledger);
        if !has_role(FileRole::Case) && !has_role(FileRole::Suspect) {
            Err(TaskError::MissingSuspect)
        } else if !has_role(FileRole::Case) && !has_record {
            match (has_role(FileRole::SecretKey), has_role(FileRole::PublicKey), has_role(FileRole::Original)) {
                (true, _, _) => require_unique(FileRole::SecretKey, "secret keys").map(|()| Self::DetectWithSecretKey),
                (false, true, _) => Err(TaskError::MissingRecord),
                (false, false, true) => require_unique(FileRole::Original, "originals").map(|()| Self::Compare),
                (false, false, false) => Err(TaskError::MissingMark),
            }
        } else if !has_role(FileRole::SecretKey) && !has_role(FileRole::PublicKey) {
            Err(TaskError::MissingPublicKey)
        } else if has_role(FileRole::Case) {
            Ok(Self::Audit)
        } else if count_files(FileRole::Receipt) == 1 && !has_role(FileRole::Ledger) && !has_role(FileRole::Seal) {
            Ok(Self::VerifyReceipt)
        } else {
            require_unique(FileRole::Seal, "seals")?;
            require_unique(FileRole::LeafList, "leaf lists").map(|()| Self::Trace)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::FileRole::{Case, LeafList, Ledger, Original, PublicKey, Receipt, Seal, SecretKey, Suspect};
    use super::*;
    use crate::Message;
    use crate::case::{ExistingSealFiles, seal_ledger};
    use crate::record::{self, SecretKeyFile};

    const ORIGINAL: &[u8] = b"\0asm\x01\0\0\0\0\x02\x01a";
    const COPY: &[u8] = b"\0asm\x01\0\0\0\0\x02\x01b";

    fn create_key() -> crate::SecretKey {
        crate::SecretKey::from_seed(&[1; 32])
    }

    fn issue_receipt(message: &str) -> String {
        let mark = create_key().sign(&Message::new(message).unwrap());
        record::Receipt::issue(&create_key(), &mark, ModuleHash::of(ORIGINAL), ModuleHash::of(COPY)).to_json()
    }

    #[test]
    fn reformatted_or_truncated_files_keep_their_role() {
        let key = create_key();
        let (receipt, public_key) = (issue_receipt("anna"), key.public_key().to_pem());
        let sealed = seal_ledger(receipt.as_bytes(), &key, ExistingSealFiles::default()).unwrap();
        let files = [
            (key.to_pem().to_string(), SecretKey),
            (key.to_pem()[..60].to_string(), SecretKey),
            (public_key.clone(), PublicKey),
            (receipt.replace(",\"", ",\n  \""), Receipt),
            (receipt[..receipt.len() - 20].to_string(), Receipt),
            (format!("a corrupt line\n{receipt}{}", issue_receipt("boris")), Ledger),
            (sealed.seal().to_json(), Seal),
            (sealed.leaf_list().to_json().replace('{', "{\n  "), LeafList),
            (format!("const key = `{public_key}`; WebAssembly.compile(decode('AGFzbQEAAAA='))"), Suspect),
            ("{\"module\": \"AGFzbQEAAAA=\"}".into(), Suspect),
            (String::new(), Suspect),
        ];
        for (text, expected_role) in files {
            for variant in [format!("\u{feff}\r\n{}", text.replace('\n', "\r\n")), text] {
                assert_eq!(FileRole::detect(variant.as_bytes()), expected_role, "{variant}");
            }
        }
    }

    #[test]
    fn original_is_identified_by_its_hash_unless_it_is_the_only_suspect() {
        let receipt = issue_receipt("anna").replace(",\"", ",\n\"");
        assert_eq!(detect_roles(&[ORIGINAL, receipt.as_bytes(), COPY]), [Original, Receipt, Suspect]);
        assert_eq!(detect_roles(&[ORIGINAL, receipt.as_bytes()]), [Suspect, Receipt]);
        assert_eq!(detect_roles(&[ORIGINAL, COPY]), [Suspect, Suspect]);
    }

    #[test]
    fn merging_does_not_turn_a_torn_last_line_into_a_corrupt_receipt() {
        let (first, second) = (issue_receipt("anna"), issue_receipt("boris"));
        let torn_ledger = format!("{first}{}", &issue_receipt("carla")[..100]);
        let merged = merge_ledgers([torn_ledger.as_bytes(), second.as_bytes()]);
        let ledger = record::Ledger::read(&merged[..]).unwrap();
        assert_eq!((ledger.lines.len(), ledger.invalid_lines().len()), (2, 0));
    }

    #[test]
    fn third_party_is_never_asked_for_the_secret_key() {
        assert_eq!(ExaminationTask::select(&[Suspect, PublicKey]), Err(TaskError::MissingRecord));
        assert_eq!(ExaminationTask::select(&[Suspect, Receipt]), Err(TaskError::MissingPublicKey));
        assert_eq!(ExaminationTask::select(&[Case]), Err(TaskError::MissingPublicKey));
        assert_eq!(ExaminationTask::select(&[Suspect, Receipt, Receipt, PublicKey]), Ok(ExaminationTask::Trace));
        assert_eq!(ExaminationTask::select(&[Suspect, Receipt, SecretKey]), Ok(ExaminationTask::VerifyReceipt));
    }
}
