// ESLint's rules for the console's page and for the Node programs that the tests run.
// The packages are installed outside the repository, so .ci/run names their directory in NODE_PATH.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["internal/front/console/page/preact/"] },
  js.configs.recommended,
  {
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: { eqeqeq: ["error", "smart"], "no-var": "error", "prefer-const": "error" },
  },
  {
    files: ["internal/front/console/page/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-eval": "error",
      "no-implied-eval": "error",
      "no-new-func": "error",
      // The page shows text that callers and upstreams wrote, which must never be parsed as markup.
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "srcdoc"].map((property) => ({
          property,
          message: "Build the elements with dom.js, so that text stays text.",
        })),
      ],
      // Preact sets an element's markup from a prop of one of these names.
      "no-restricted-syntax": [
        "error",
        {
          selector: ":matches(Identifier[name=/^(dangerouslySetInnerHTML|srcdoc)$/], Literal[value=/^(dangerouslySetInnerHTML|srcdoc)$/])",
          message: "Build the elements with dom.js, so that text stays text.",
        },
      ],
    },
  },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
];
