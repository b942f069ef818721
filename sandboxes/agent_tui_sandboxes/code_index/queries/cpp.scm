(class_specifier name: (_) @name body: (_)) @class
(namespace_definition name: (_) @name) @module
(alias_declaration name: (_) @name) @type
(concept_definition name: (_) @name) @type
(raw_string_content) @prose
(namespace_alias_definition name: (_) @name) @module
(type_definition type: (qualified_identifier) @target declarator: (type_identifier) @assigned)
(alias_declaration name: (_) @assigned type: (_) @target)
(namespace_alias_definition name: (_) @assigned (_) @target)
