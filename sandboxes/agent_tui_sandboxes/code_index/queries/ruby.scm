(method name: (_) @name) @function
(singleton_method name: (_) @name) @function
(alias name: (_) @name) @function
(call method: (identifier) @_macro arguments: (argument_list . (simple_symbol) @name) (#eq? @_macro "alias_method")) @function
(class name: (_) @name) @class
(module name: (_) @name) @module
(assignment left: (constant) @name) @variable
(call
  method: (identifier) @_macro
  arguments: (argument_list (simple_symbol) @name)
  (#match? @_macro "^attr_(reader|writer|accessor)$")) @variable
[(comment) (string_content) (heredoc_content)] @prose
(alias name: (_) @assigned alias: (_) @target)
(call method: (identifier) @_macro arguments: (argument_list . (simple_symbol) @assigned . (simple_symbol) @target) (#eq? @_macro "alias_method"))
(assignment left: (constant) @assigned right: [(constant) (scope_resolution)] @target)
