import{a}from"./chunk-OQ6YEEEY.js";import"./chunk-BHWLHFNK.js";import"./chunk-2OUOCD2J.js";export{a as Chart};
