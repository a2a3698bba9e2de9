// `npm run conformance:rules`: writes docs/conformance-rules.md from the cases.
import { writeFileSync } from "node:fs";
import { RULES_PAGE, rulesPage } from "./rules-page.js";

writeFileSync(RULES_PAGE, rulesPage());
