//! The glossary of a report, for readers who are not engineers.

/// The terms of every report, each with its definition.
pub(super) const FILE_TERMS: [(&str, &str); 4] = [
    ("Module", "A program in WebAssembly, the form in which browsers and servers run compiled code."),
    ("Function", "One of the named or numbered pieces that a module's code is made of."),
    ("Suspect, original", "The file that was examined, and the claimant's program as it was before any marking."),
    ("SHA-256", "A fingerprint of a file. Two files with the same one are the same, byte for byte."),
];

/// The terms that a comparison does not need.
pub(super) const MARK_TERMS: [(&str, &str); 9] = [
    ("Site", "A place where a program could be written in two ways that do exactly the same."),
    (
        "Mark",
        "A pattern that determines many sites. It follows from a secret key and either a recipient and a release, \
         or a free text, called its message.",
    ),
    ("Agreeing, disagreeing", "A site agrees if it is written as the mark prescribes. In unmarked code about half do."),
    ("Bit", "The unit of evidence. Each bit halves the odds that a match is chance."),
    (
        "Key, signature",
        "Only the holder of a secret key can make its signatures. Anyone can check them with the public key that \
         belongs to it.",
    ),
    ("Recipient, release", "Whom a marked copy was made for, and the version of the program that it was made from."),
    (
        "Receipt, ledger",
        "A signed record of one marked copy, which lets others look for its mark, and a list of those.",
    ),
    (
        "Seal, time stamp",
        "A signed fingerprint of a ledger, and an outside authority's signed statement of when it saw that seal. \
         A root certificate identifies the authority.",
    ),
    (
        "Case",
        "One file with a suspect, the receipts of its marks and their seal, from which anyone can repeat a finding.",
    ),
];
