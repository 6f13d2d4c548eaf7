//! The stable names of problems. `docs/spec.md` says what each means.

use crate::{Diagnostic, Severity};

macro_rules! codes {
    ($($severity:ident $name:ident = $text:literal,)+) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[cfg_attr(not(feature = "appliance"), allow(dead_code))]
        pub(super) enum Code {
            $($name,)+
        }

        const CODES: &[(&str, Severity)] = &[$(($text, Severity::$severity),)+];
    };
}

codes! {
    Error FileTooLarge = "file_too_large",
    Error NestingTooDeep = "nesting_too_deep",
    Error TooManyBlocks = "too_many_blocks",
    Error TooManyProblems = "too_many_problems",
    Error FenceUnclosed = "fence_unclosed",
    Error CommentUnclosed = "comment_unclosed",
    Warning FenceIgnored = "fence_ignored",
    Warning YamlFenceIgnored = "yaml_fence_ignored",
    Error BlockAttributesInvalid = "block_attributes_invalid",
    Warning BlockAttributeUnknown = "block_attribute_unknown",
    Error BlockPhaseInvalid = "block_phase_invalid",
    Error BlockTimeoutInvalid = "block_timeout_invalid",
    Error BlockServiceInvalid = "block_service_invalid",
    Error BlockServiceDuplicate = "block_service_duplicate",
    Error BlockCodeInvalid = "block_code_invalid",
    Error YamlInvalid = "yaml_invalid",
    Error YamlAliasesTooLarge = "yaml_aliases_too_large",
    Error KeyDuplicate = "key_duplicate",
    Warning KeyUnknown = "key_unknown",
    Warning KeyIgnored = "key_ignored",
    Error KeyMissing = "key_missing",
    Error ValueInvalid = "value_invalid",
    Error ReferenceInvalid = "reference_invalid",
    Error ReferenceKindInvalid = "reference_kind_invalid",
    Warning ReferencePartIgnored = "reference_part_ignored",
    Error UnitResourcesBlockMissing = "unit_resources_block_missing",
    Error UnitKindInvalid = "unit_kind_invalid",
    Error UnitDocumentDuplicate = "unit_document_duplicate",
    Error UnitMachineMissing = "unit_machine_missing",
    Error UnitNameMissing = "unit_name_missing",
    Error UnitNameInvalid = "unit_name_invalid",
    Error UnitDuplicateName = "unit_duplicate_name",
    Error UnitZoneMissing = "unit_zone_missing",
    Error UnitNodeMissing = "unit_node_missing",
    Error UnitVpcMissing = "unit_vpc_missing",
    Error UnitSubnetMissing = "unit_subnet_missing",
    Error UnitImageMissing = "unit_image_missing",
    Error UnitFailoverInvalid = "unit_failover_invalid",
    Error InvalidUnitCloudType = "invalid_unit_cloud_type",
    Error CountInvalid = "count_invalid",
    Warning CountMissing = "count_missing",
    Warning CountIgnored = "count_ignored",
    Warning MemoryRaised = "memory_raised",
    Warning InitDiskSizeInvalid = "init_disk_size_invalid",
    Error MountTypeInvalid = "mount_type_invalid",
    Error MountNameMissing = "mount_name_missing",
    Error MountPathMissing = "mount_path_missing",
    Error MountHostPathMissing = "mount_host_path_missing",
    Error MountDisksMissing = "mount_disks_missing",
    Error MountPathInvalid = "mount_path_invalid",
    Error FileInvalid = "file_invalid",
    Error FileMissing = "file_missing",
    Error FilesTooLarge = "files_too_large",
    Error HealthCheckInvalid = "health_check_invalid",
    Error InvalidProtocol = "invalid_protocol",
    Error InvalidExternalPort = "invalid_external_port",
    Error InvalidInternalPort = "invalid_internal_port",
    Error NodePortExternalDuplicate = "node_port_external_duplicate",
    Warning LabelMissing = "label_missing",
    Error InvalidIngressRuleProtocol = "invalid_ingress_rule_protocol",
    Error InvalidIngressRulePort = "invalid_ingress_rule_port",
    Error InvalidIngressRuleSourceIp = "invalid_ingress_rule_source_ip",
    Error IngressRuleSourceMissing = "ingress_rule_source_missing",
    Error DomainRecordNameInvalid = "domain_record_name_invalid",
    Error UnknownDomainRecordType = "unknown_domain_record_type",
    Error UnknownDomainRecordSelect = "unknown_domain_record_select",
    Error JournalKeyMissing = "journal_key_missing",
    Error JournalKeyInvalid = "journal_key_invalid",
    Error JournalDuplicateKey = "journal_duplicate_key",
    Error UnknownInputType = "unknown_input_type",
    Error SystemdUnitMissing = "systemd_unit_missing",
    Error SystemdUnitInvalid = "systemd_unit_invalid",
    Error LogPathMissing = "log_path_missing",
    Error LogPathInvalid = "log_path_invalid",
    Error ResourceKindInvalid = "resource_kind_invalid",
    Error ResourceNameInvalid = "resource_name_invalid",
    Error ResourceDuplicate = "resource_duplicate",
    Error ResourcesFileDuplicate = "resources_file_duplicate",
    Error NetworkInvalid = "network_invalid",
    Error StatementInvalid = "statement_invalid",
    Error SecretTooLarge = "secret_too_large",
    Error CertificateInvalid = "certificate_invalid",
    Error TemplateInvalid = "template_invalid",
    Warning VariableUnknown = "variable_unknown",
    Error ScheduleInvalid = "schedule_invalid",
    Error ManifestInvalid = "manifest_invalid",
    Warning ManifestIgnored = "manifest_ignored",
}

impl Code {
    pub(super) fn diagnostic(
        self,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Diagnostic {
        let (text, severity) = CODES[self as usize];
        Diagnostic { severity, ..Diagnostic::error(text, message).with_help(help) }
    }
}

#[cfg(test)]
mod tests {
    use super::CODES;

    #[test]
    fn the_reference_lists_exactly_these_codes() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/spec.md");
        let page = std::fs::read_to_string(path).unwrap();
        let (_, table) = page.split_once("| code | severity |").unwrap();
        let rows = table.lines().skip(2).take_while(|line| line.starts_with('|'));
        let listed: Vec<_> =
            rows.map(|row| row.split(" | ").take(2).collect::<Vec<_>>().join(" ")).collect();
        let coded: Vec<_> =
            CODES.iter().map(|(code, severity)| format!("| `{code}` {severity}")).collect();
        assert_eq!(listed, coded);
    }
}
