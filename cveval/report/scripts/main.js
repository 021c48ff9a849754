// What the page runs.

import { startExplorer } from "./explorer.js";
import { startMatrix } from "./matrix.js";
import { startTables } from "./tables.js";

startTables();
startMatrix();
startExplorer();
