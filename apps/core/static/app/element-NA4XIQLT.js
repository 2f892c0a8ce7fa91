import{a}from"./chunk-RBXQK4TM.js";import"./chunk-2OUOCD2J.js";export{a as MapElement};
