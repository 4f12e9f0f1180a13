//! A time-stamping authority and its certificate authorities, implemented by `openssl` on local files.

use crate::support::TestDirectory;

/// Key types, as arguments of `openssl req -newkey`.
pub const RSA: &str = "rsa:2048";
pub const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
pub const P384: &str = "ec -pkeyopt ec_paramgen_curve:P-384";

const OPENSSL_CONFIG: &str = "
[req]
distinguished_name = name
[name]
[ca]
default_ca = issuing
[issuing]
database = index
serial = serial
new_certs_dir = .
default_md = sha384
policy = any
unique_subject = no
[any]
commonName = supplied
[ca_profile]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[leaf_ca_profile]
basicConstraints = critical, CA:true, pathlen:0
[end_entity_profile]
basicConstraints = critical, CA:false
[tsa_profile]
extendedKeyUsage = critical, timeStamping
[tsa]
default_tsa = tsa
serial = serial
signer_digest = sha256
default_policy = 1.2.3
digests = sha256, sha512
accuracy = secs:1
tsa_name = yes
clock_precision_digits = 3
ess_cert_id_alg = sha256
[legacy_tsa]
serial = serial
signer_digest = sha512
default_policy = 1.2.3
digests = sha256
ordering = yes
ess_cert_id_alg = sha1
ess_cert_id_chain = yes
";

impl TestDirectory {
    /// Creates `{subject}.key` and `{subject}.pem`, which `issuer` signs with the extensions of `profile`.
    pub fn issue_certificate(&self, subject: &str, key_type: &str, issuer: &str, profile: &str, ca_options: &str) {
        self.write("openssl.cnf", OPENSSL_CONFIG);
        let signer = if issuer == subject { "-selfsign".into() } else { format!("-cert {issuer}.pem") };
        let validity = if ca_options.contains("date") { "" } else { "-startdate 20200101000000Z -days 30" };
        self.run_shell(&format!(
            "touch index; test -f serial || echo 10 >serial
             openssl req -config openssl.cnf -new -newkey {key_type} -nodes -keyout {subject}.key -subj /CN={subject} \
                -out csr
             openssl ca -config openssl.cnf -batch -notext -in csr {signer} -keyfile {issuer}.key \
                -extensions {profile} {validity} {ca_options} -out {subject}.pem"
        ))
        .assert_status(0);
    }

    /// Creates `root.pem`, and the authority `tsa` under it.
    pub fn create_authority(&self) {
        self.issue_certificate("root", P256, "root", "ca_profile", "");
        self.issue_certificate("tsa", P256, "root", "tsa_profile", "");
    }

    /// Writes the response of `authority` to the request of `seal` to `{seal}.tsr`.
    pub fn issue_token(&self, seal: &str, authority: &str, reply_options: &str) {
        self.run_shell(&format!(
            "openssl ts -reply -config openssl.cnf -queryfile {seal}.tsq -signer {authority}.pem \
                -inkey {authority}.key {reply_options} -out {seal}.tsr"
        ))
        .assert_status(0);
    }

    /// Also contains three copies, and the `seal` of their ledger with a token under `root.pem`.
    pub fn with_dated_seal() -> Self {
        let directory = Self::with_stamped_copies("acme\nglobex\ninitech\n");
        directory.run("seal ledger -k key -o seal").assert_status(0);
        directory.create_authority();
        directory.issue_token("seal", "tsa", "");
        directory
    }
}
