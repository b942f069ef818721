(function_definition name: (_) @name) @function
(program (variable_assignment name: (variable_name) @name) @variable)
(program (declaration_command (variable_assignment name: (variable_name) @name) @variable))
[(comment) (string_content) (raw_string)] @prose
(command name: (_) @_macro argument: (_) @alias @target (#eq? @_macro "alias"))
