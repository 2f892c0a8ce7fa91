import{a}from"./chunk-PVTBD2GG.js";import"./chunk-JT7HZL7Z.js";import"./chunk-IUEISO44.js";export{a as MapElement};
