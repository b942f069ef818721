(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(class_declaration name: (_) @name) @class
(method_definition name: [(property_identifier) (private_property_identifier)] @name) @function
(variable_declarator name: (identifier) @name value: [(arrow_function) (function_expression) (generator_function)]) @function
(variable_declarator name: (identifier) @name value: (class)) @class
(variable_declarator name: (identifier) @name) @variable
(pair key: (property_identifier) @name value: [(arrow_function) (function_expression)]) @function
(assignment_expression left: (member_expression object: (member_expression object: (identifier) @owner property: (_) @_macro) property: (_) @name) right: [(arrow_function) (function_expression)] (#eq? @_macro "prototype")) @function
(assignment_expression left: (member_expression property: (_) @name) right: [(arrow_function) (function_expression)] (#not-eq? @name "exports")) @function
(assignment_expression left: (member_expression) @_macro right: (function_expression name: (_) @name) (#eq? @_macro "module.exports")) @function
(variable_declarator name: (object_pattern [(shorthand_property_identifier_pattern) @name (pair_pattern value: (identifier) @name)]) value: (call_expression function: (_) @_macro) (#not-eq? @_macro "require")) @variable
(class name: (_) @name) @class
[(arrow_function) (function_expression)] @local
[(comment) (string_fragment) (regex_pattern)] @prose
(import_statement (import_clause (identifier) @alias) source: (_) @from (#set! target "default"))
(import_statement (import_clause (namespace_import (identifier) @alias)) source: (_) @from)
(import_statement (import_clause (named_imports (import_specifier name: (_) @alias @target !alias))) source: (_) @from)
(import_statement (import_clause (named_imports (import_specifier name: (_) @target alias: (_) @alias))) source: (_) @from)
(export_statement (export_clause (export_specifier name: (_) @alias @target !alias)) source: (_) @from)
(export_statement (export_clause (export_specifier name: (_) @target alias: (_) @alias)) source: (_)? @from)
(export_statement "*" @alias source: (_) @from)
(export_statement (namespace_export (identifier) @alias) source: (_) @from)
(export_statement "default" @alias declaration: (_ name: (_) @target))
(export_statement "default" @alias value: [(identifier) (member_expression)] @target)
(export_statement "default" @alias value: [(arrow_function) (function_expression) (class) (object) (call_expression)])
(variable_declarator name: (identifier) @assigned value: [(identifier) (member_expression)] @target)
(variable_declarator
  name: [(identifier) @alias (object_pattern [(shorthand_property_identifier_pattern) @alias @target (pair_pattern key: (_) @target value: (identifier) @alias)])]
  value: (call_expression function: (identifier) @_macro arguments: (arguments (string) @from))
  (#eq? @_macro "require"))
(variable_declarator
  name: (identifier) @alias
  value: (member_expression object: (call_expression function: (identifier) @_macro arguments: (arguments (string) @from)) property: (_) @target)
  (#eq? @_macro "require"))
(assignment_expression
  left: (member_expression object: (_) @_exports property: (_) @alias)
  right: [
    (identifier) @target
    (member_expression object: [(identifier) (member_expression)]) @target
    (member_expression object: (call_expression function: (identifier) @_macro arguments: (arguments (string) @from)) property: (_) @target)
    (call_expression function: (identifier) @_macro arguments: (arguments (string) @from))]
  (#match? @_exports "^((module[.])?exports|[A-Za-z_]+[.]prototype)$") (#eq? @_macro "require"))
(assignment_expression
  left: (member_expression) @alias
  right: [(identifier) @target (class name: (_) @target) (function_expression name: (_) @target) (function_expression !name) (arrow_function)]
  (#eq? @alias "module.exports") (#set! alias "default"))
(assignment_expression
  left: (member_expression) @alias
  right: (call_expression function: (identifier) @_macro arguments: (arguments (string) @from))
  (#eq? @alias "module.exports") (#eq? @_macro "require") (#set! alias "*"))
(assignment_expression
  left: (member_expression) @_exports
  right: (object (pair key: (property_identifier) @alias value: [
    (identifier) @target
    (member_expression) @target
    (call_expression function: (identifier) @_macro arguments: (arguments (string) @from))]))
  (#eq? @_exports "module.exports") (#eq? @_macro "require"))
(assignment_expression
  left: (member_expression) @_exports
  right: (object (spread_element (call_expression function: (identifier) @alias arguments: (arguments (string) @from))))
  (#eq? @_exports "module.exports") (#eq? @alias "require") (#set! alias "*"))
