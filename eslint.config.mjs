import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      // A name from the input must never be read as markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map(property => ({ property })),
      ],
      // What cveval/report/joining.py cannot join.
      "no-restricted-syntax": [
        "error",
        "ExportDefaultDeclaration",
        "ExportSpecifier",
        "ImportDefaultSpecifier",
        "ImportNamespaceSpecifier",
        "ExportNamedDeclaration > VariableDeclaration[declarations.length>1]",
      ],
    },
  },
];
