import{a}from"./chunk-WYKPDHE7.js";import"./chunk-BHWLHFNK.js";import"./chunk-2OUOCD2J.js";export{a as Chart};
