import{a}from"./chunk-T6CBQ7DF.js";import"./chunk-IUEISO44.js";export{a as MapElement};
