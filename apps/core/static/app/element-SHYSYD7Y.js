import{a}from"./chunk-R5TRRLGW.js";import"./chunk-IUEISO44.js";export{a as MapElement};
