(abstract_class_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @interface
(type_alias_declaration name: (_) @name) @type
(enum_declaration name: (_) @name) @enum
(enum_body [(property_identifier) @name @variable (enum_assignment name: (property_identifier) @name) @variable])
(internal_module name: (_) @name) @module
(function_signature name: (_) @name) @declaration
(method_signature name: (property_identifier) @name) @declaration
(abstract_method_signature name: (property_identifier) @name) @declaration
(public_field_definition name: [(property_identifier) (private_property_identifier)] @name) @variable
(interface_body (property_signature name: (property_identifier) @name) @variable)
(module name: (identifier) @name) @module
(type_alias_declaration name: (_) @assigned value: [(type_identifier) (nested_type_identifier) (generic_type)] @target)
(import_alias . (identifier) @alias (_) @target)
(import_require_clause (identifier) @alias source: (_) @from)
(export_statement "=" @alias (identifier) @target (#set! alias "default"))
