//! The token formats that a fixed prefix identifies.

use self::Alphabet::{Alphanumeric, Base64, Base64Url, Dotted, Hex, Path, Uppercase};
use super::runs::is_token_byte;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Alphabet {
    Hex,
    /// Uppercase letters and digits.
    Uppercase,
    Alphanumeric,
    Base64Url,
    /// Either variant of base64, with padding.
    Base64,
    /// Base64url and `.`.
    Dotted,
    /// Base64url and `/`.
    Path,
}

impl Alphabet {
    pub(super) fn contains(self, byte: u8) -> bool {
        match self {
            Hex => byte.is_ascii_hexdigit(),
            Uppercase => byte.is_ascii_uppercase() || byte.is_ascii_digit(),
            Alphanumeric => byte.is_ascii_alphanumeric(),
            Base64Url => is_token_byte(byte),
            Base64 => is_token_byte(byte) || matches!(byte, b'+' | b'/' | b'='),
            Dotted => is_token_byte(byte) || byte == b'.',
            Path => is_token_byte(byte) || byte == b'/',
        }
    }
}

/// A token is `prefix` and a body of at least `min_body_bytes` from `alphabet`.
#[derive(Debug)]
pub(super) struct Format {
    pub prefix: &'static str,
    pub alphabet: Alphabet,
    pub min_body_bytes: usize,
    pub kind: &'static str,
}

impl Format {
    const fn new(prefix: &'static str, alphabet: Alphabet, min_body_bytes: usize, kind: &'static str) -> Self {
        Self { prefix, alphabet, min_body_bytes, kind }
    }
}

/// Formats whose prefix has at least three bytes, all of them token bytes. `sk-` is used by DeepSeek, OpenAI,
/// Anthropic, Moonshot, Qwen, MiniMax, SiliconFlow, OpenRouter and others.
pub(super) const PREFIXED_FORMATS: &[Format] = &[
    Format::new("sk-", Base64Url, 20, "API key"),
    Format::new("sk_", Alphanumeric, 32, "API key"),
    Format::new("csk-", Alphanumeric, 48, "API key"),
    Format::new("gsk_", Alphanumeric, 48, "API key"),
    Format::new("xai-", Base64Url, 70, "API key"),
    Format::new("pplx-", Alphanumeric, 48, "API key"),
    Format::new("nvapi-", Base64Url, 60, "API key"),
    Format::new("r8_", Alphanumeric, 37, "API key"),
    Format::new("tgp_v1_", Base64Url, 43, "API key"),
    Format::new("tvly-", Base64Url, 32, "API key"),
    Format::new("jina_", Base64Url, 60, "API key"),
    Format::new("llx-", Alphanumeric, 44, "API key"),
    Format::new("pcsk_", Base64Url, 60, "API key"),
    Format::new("lsv2_", Base64Url, 40, "API key"),
    Format::new("wandb_v1_", Base64Url, 70, "API key"),
    Format::new("e2b_", Hex, 40, "API key"),
    Format::new("apify_api_", Alphanumeric, 34, "API key"),
    Format::new("dtn_", Hex, 64, "API key"),
    Format::new("rnd_", Alphanumeric, 28, "API key"),
    Format::new("rpa_", Alphanumeric, 30, "API key"),
    Format::new("phx_", Base64Url, 41, "API key"),
    Format::new("essu_", Base64, 60, "API key"),
    Format::new("AKCp", Alphanumeric, 68, "API key"),
    Format::new("PMAK-", Base64Url, 59, "API key"),
    Format::new("xkeysib-", Base64Url, 80, "API key"),
    Format::new("lin_api_", Alphanumeric, 40, "API key"),
    Format::new("dapi", Hex, 32, "API key"),
    Format::new("pul-", Hex, 40, "API key"),
    Format::new("pnu_", Alphanumeric, 36, "API key"),
    Format::new("ghp_", Base64Url, 36, "GitHub token"),
    Format::new("gho_", Base64Url, 36, "GitHub token"),
    Format::new("ghu_", Base64Url, 36, "GitHub token"),
    Format::new("ghr_", Base64Url, 36, "GitHub token"),
    Format::new("ghs_", Dotted, 36, "GitHub token"),
    Format::new("github_pat_", Base64Url, 60, "GitHub token"),
    Format::new("glpat-", Dotted, 20, "GitLab token"),
    Format::new("gldt-", Dotted, 20, "GitLab token"),
    Format::new("glrt-", Dotted, 20, "GitLab token"),
    Format::new("glcbt-", Dotted, 20, "GitLab token"),
    Format::new("glptt-", Dotted, 20, "GitLab token"),
    Format::new("glft-", Dotted, 20, "GitLab token"),
    Format::new("gloas-", Dotted, 20, "GitLab token"),
    Format::new("glsoat-", Dotted, 20, "GitLab token"),
    Format::new("glimt-", Dotted, 20, "GitLab token"),
    Format::new("glagent-", Dotted, 20, "GitLab token"),
    Format::new("glffct-", Dotted, 20, "GitLab token"),
    Format::new("GR1348941", Dotted, 20, "GitLab token"),
    Format::new("AKIA", Uppercase, 16, "AWS key"),
    Format::new("ASIA", Uppercase, 16, "AWS key"),
    Format::new("ABSK", Base64, 100, "AWS key"),
    Format::new("bedrock-api-key-", Base64, 28, "AWS key"),
    Format::new("AIza", Base64Url, 35, "Google key"),
    Format::new("GOCSPX-", Base64Url, 28, "Google key"),
    Format::new("LTAI", Alphanumeric, 16, "Alibaba Cloud key"),
    Format::new("AKID", Alphanumeric, 32, "Tencent Cloud key"),
    Format::new("AKLT", Base64Url, 40, "Volcengine key"),
    Format::new("xoxb-", Base64Url, 20, "Slack token"),
    Format::new("xoxp-", Base64Url, 20, "Slack token"),
    Format::new("xoxa-", Base64Url, 20, "Slack token"),
    Format::new("xoxr-", Base64Url, 20, "Slack token"),
    Format::new("xoxs-", Base64Url, 20, "Slack token"),
    Format::new("xoxe-", Base64Url, 20, "Slack token"),
    Format::new("xoxc-", Base64Url, 20, "Slack token"),
    Format::new("xapp-", Base64Url, 20, "Slack token"),
    Format::new("sk_live_", Alphanumeric, 16, "Stripe key"),
    Format::new("sk_test_", Alphanumeric, 16, "Stripe key"),
    Format::new("rk_live_", Alphanumeric, 16, "Stripe key"),
    Format::new("rk_test_", Alphanumeric, 16, "Stripe key"),
    Format::new("whsec_", Base64, 24, "webhook secret"),
    Format::new("npm_", Alphanumeric, 36, "registry token"),
    Format::new("pypi-AgE", Base64Url, 50, "registry token"),
    Format::new("rubygems_", Hex, 48, "registry token"),
    Format::new("dckr_pat_", Base64Url, 27, "registry token"),
    Format::new("dckr_oat_", Base64Url, 27, "registry token"),
    Format::new("CLOJARS_", Alphanumeric, 60, "registry token"),
    Format::new("hf_", Alphanumeric, 34, "Hugging Face token"),
    Format::new("api_org_", Alphanumeric, 34, "Hugging Face token"),
    Format::new("dop_v1_", Hex, 64, "access token"),
    Format::new("doo_v1_", Hex, 64, "access token"),
    Format::new("dor_v1_", Hex, 64, "access token"),
    Format::new("sntryu_", Hex, 64, "access token"),
    Format::new("shpat_", Hex, 32, "access token"),
    Format::new("shpca_", Hex, 32, "access token"),
    Format::new("shppa_", Hex, 32, "access token"),
    Format::new("shpss_", Hex, 32, "access token"),
    Format::new("cfut_", Alphanumeric, 48, "access token"),
    Format::new("cfat_", Alphanumeric, 48, "access token"),
    Format::new("vcp_", Base64Url, 56, "access token"),
    Format::new("vck_", Base64Url, 56, "access token"),
    Format::new("vca_", Base64Url, 56, "access token"),
    Format::new("vci_", Base64Url, 56, "access token"),
    Format::new("vcr_", Base64Url, 56, "access token"),
    Format::new("sntrys_", Base64, 60, "access token"),
    Format::new("glsa_", Base64Url, 41, "access token"),
    Format::new("glc_", Base64, 40, "access token"),
    Format::new("eyJrIjoi", Base64, 40, "access token"),
    Format::new("ATATT", Base64, 100, "access token"),
    Format::new("BBDC-", Base64, 32, "access token"),
    Format::new("CCIPAT_", Base64Url, 60, "access token"),
    Format::new("bkua_", Alphanumeric, 40, "access token"),
    Format::new("HRKU-", Base64Url, 36, "access token"),
    Format::new("figd_", Base64Url, 38, "access token"),
    Format::new("ntn_", Alphanumeric, 46, "access token"),
    Format::new("sbp_", Alphanumeric, 40, "access token"),
    Format::new("sb_secret_", Base64Url, 31, "access token"),
    Format::new("pscale_", Dotted, 36, "access token"),
    Format::new("tskey-", Base64Url, 36, "access token"),
    Format::new("SWMTKN-", Base64Url, 70, "access token"),
    Format::new("ops_eyJ", Base64, 200, "access token"),
    Format::new("ddp_", Alphanumeric, 36, "access token"),
    Format::new("sq0atp-", Base64Url, 22, "access token"),
    Format::new("sq0csp-", Base64Url, 40, "access token"),
    Format::new("AGE-SECRET-KEY-1", Uppercase, 58, "private key"),
];

/// Formats whose prefix ends in a separator, so that the run of token bytes is the body. The prefix is not masked.
pub(super) const SEPARATED_FORMATS: &[Format] = &[
    Format::new("ya29.", Dotted, 30, "access token"),
    Format::new("hvs.", Base64Url, 24, "access token"),
    Format::new("hvb.", Base64Url, 100, "access token"),
    Format::new("dp.pt.", Alphanumeric, 40, "access token"),
    Format::new(".atlasv1.", Base64Url, 60, "access token"),
    Format::new("sha256~", Base64Url, 43, "access token"),
    Format::new("dt0c01.", Dotted, 80, "access token"),
    Format::new("SG.", Dotted, 66, "API key"),
    Format::new("bce-v3/", Path, 50, "API key"),
    Format::new("STS.", Alphanumeric, 20, "Alibaba Cloud key"),
    Format::new("/bot/v2/hook/", Base64Url, 36, "webhook token"),
    Format::new("/robot/send?access_token=", Alphanumeric, 32, "webhook token"),
    Format::new("/webhook/send?key=", Base64Url, 36, "webhook token"),
    Format::new("/IncomingWebhook/", Path, 32, "webhook token"),
];
